#include "shim/loader/audit/static_tls.h"

#include <sys/syscall.h>

#include "proto/base/no_libc/system.h"
#include "shim/loader/audit/elf_file.h"

#define TUNABLES "GLIBC_TUNABLES="
#define RESERVE "glibc.rtld.optional_static_tls="

/* The loader ignores a tunable that it does not know. What follows this one is ours. */
#define RESTARTED ":rgpu.restarted=1:"

/* The loader's default, which is left for libraries that are opened later. */
enum { kDefaultReserve = 512 };

static char** arguments;
static char** environment;
static char** tunables;
static size_t reserved;
static size_t needed = kDefaultReserve;

static size_t read_number(const char* digits) {
  const char* hexadecimal = after_prefix(digits, "0x");
  const size_t base = hexadecimal != NULL ? 16 : 10;
  size_t number = 0;
  for (const char* next = hexadecimal != NULL ? hexadecimal : digits; *next != '\0'; ++next) {
    const size_t digit = *next <= '9' ? (size_t)(*next - '0') : (size_t)((*next | 0x20) - 'a' + 10);
    if (digit >= base || *next == ':') break;
    number = number * base + digit;
  }
  return number;
}

static bool append_number(char* text, size_t capacity, size_t number) {
  char digits[24] = "";
  char* first = &digits[sizeof digits - 1];
  for (; number != 0; number /= 10) *--first = (char)('0' + number % 10);
  return append(text, capacity, first);
}

/* The kernel's auxiliary vector lies before the strings, after the environment and its null. */
static Elf64_Addr auxiliary_value(Elf64_Addr type) {
  char** end = environment;
  while (*end != NULL) ++end;
  for (const Elf64_auxv_t* entry = (Elf64_auxv_t*)(end + 1); entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type == type) return entry->a_un.a_val;
  }
  return 0;
}

/* For a script, the kernel has put the interpreter's words before the script's path. */
static char** words_given_to(const char* path) {
  char start[3] = "";
  const int file = open_to_read(path);
  if (file < 0) return arguments;
  const bool is_script = read_at(file, start, 2, 0) && is_same(start, "#!");
  close_file(file);
  for (char** word = arguments; is_script && *word != NULL; ++word) {
    if (is_same(*word, path)) return word;
  }
  return arguments;
}

/* By the path that it was started by if that still works, so that the process keeps its name. */
static void start_again(void) {
  const char* path = (const char*)auxiliary_value(AT_EXECFN);
  const bool loader_is_the_command = auxiliary_value(AT_BASE) == 0;
  if (path == NULL || loader_is_the_command) return;
  system_call(SYS_execve, (long)path, (long)words_given_to(path), (long)environment, 0);
  system_call(SYS_execve, (long)"/proc/self/exe", (long)arguments, (long)environment, 0);
}

void read_tls_setting(char** given_arguments, char** given_environment) {
  arguments = given_arguments;
  environment = given_environment;
  tunables = find_variable(environment, TUNABLES);
  reserved = kDefaultReserve;
  /* The last one counts. */
  for (const char* at = tunables != NULL ? *tunables : ""; (at = find_part(at, RESERVE)) != NULL;) {
    at = after_prefix(at, RESERVE);
    reserved = read_number(at);
  }
}

void make_room_for(const char* library) {
  static char setting[4096];
  struct ElfFile elf;
  if (tunables == NULL || open_library(&elf, library) != kOpened) return;
  needed += thread_local_bytes(&elf);
  close_file(elf.file);
  if (needed <= reserved) return;

  /* With the old reservation on top, so that the libraries still to come rarely need another. */
  reserved += needed;
  setting[0] = '\0';
  if (!append(setting, sizeof setting, *tunables) ||
      !append(setting, sizeof setting, RESTARTED RESERVE) ||
      !append_number(setting, sizeof setting, reserved)) {
    return;
  }
  char* const before = *tunables;
  *tunables = setting;
  start_again();
  *tunables = before;
}

void restore_tls_setting(void) {
  char* const ours = tunables != NULL ? (char*)find_part(*tunables, RESTARTED) : NULL;
  if (ours != NULL) *ours = '\0';
}
