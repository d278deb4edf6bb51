#include "proto/base/no_libc/system.h"

#include <fcntl.h>
#include <sys/syscall.h>

long system_call(long number, long a, long b, long c, long d) {
#if defined(__x86_64__)
  register long fourth __asm__("r10") = d;
  long result = number;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth)
                   : "rcx", "r11", "memory");
  return result;
#elif defined(__aarch64__)
  register long which __asm__("x8") = number;
  register long first __asm__("x0") = a;
  register long second __asm__("x1") = b;
  register long third __asm__("x2") = c;
  register long fourth __asm__("x3") = d;
  __asm__ volatile("svc 0"
                   : "+r"(first)
                   : "r"(which), "r"(second), "r"(third), "r"(fourth)
                   : "memory");
  return first;
#else
#error "There are system calls here only for x86-64 and AArch64"
#endif
}

int open_to_read(const char* path) {
  return (int)system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
}

void close_file(int file) { system_call(SYS_close, file, 0, 0, 0); }

bool read_at(int file, void* bytes, size_t size, size_t offset) {
  return system_call(SYS_pread64, file, (long)bytes, (long)size, (long)offset) == (long)size;
}

bool file_exists(const char* path) {
  return system_call(SYS_faccessat, AT_FDCWD, (long)path, F_OK, 0) == 0;
}

size_t length_of(const char* text) {
  size_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) return NULL;
  }
  return text;
}

bool is_same(const char* a, const char* b) {
  const char* rest = after_prefix(a, b);
  return rest != NULL && *rest == '\0';
}

const char* find_part(const char* text, const char* part) {
  for (; *text != '\0'; ++text) {
    if (after_prefix(text, part) != NULL) return text;
  }
  return NULL;
}

const char* base_name(const char* path) {
  const char* base = path;
  for (; *path != '\0'; ++path) {
    if (*path == '/') base = path + 1;
  }
  return base;
}

bool append(char* text, size_t capacity, const char* tail) {
  const size_t start = length_of(text);
  const size_t length = length_of(tail);
  if (start + length >= capacity) return false;
  for (size_t i = 0; i <= length; ++i) text[start + i] = tail[i];
  return true;
}

char** find_variable(char** environment, const char* name) {
  for (; environment != NULL && *environment != NULL; ++environment) {
    if (after_prefix(*environment, name) != NULL) return environment;
  }
  return NULL;
}

/* Through volatile pointers, or the compiler would make each loop a call of the function itself. */
void* memset(void* bytes, int value, size_t size) {
  for (volatile char* next = bytes; size != 0; --size) *next++ = (char)value;
  return bytes;
}

void* memcpy(void* destination, const void* source, size_t size) {
  const char* from = source;
  for (volatile char* next = destination; size != 0; --size) *next++ = *from++;
  return destination;
}
