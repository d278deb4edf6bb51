/* rgpu-enter PROGRAM [ARGUMENT...]: becomes PROGRAM, unless the image could not run rgpu. There the
 * kernel would only say that rgpu does not exist.
 *
 * rgpu-enter --check ROOT: only judges an unpacked image. */

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "proto/base/no_libc/system.h"

enum { kExitFailure = 125 };

#define OTHER_CPU(name) \
  "the image is for " name ", and rgpu runs only on x86-64. Use the image's linux/amd64 variant"
#define MUSL                                                                                     \
  "the image's C library is musl, and rgpu, like CUDA, needs glibc 2.17 or later. Use an image " \
  "based on Ubuntu, Debian or Red Hat"

/* The first file that an image has decides. Alpine can have an imitation of glibc's loader. */
static const struct {
  const char* file;
  const char* obstacle;
} kSigns[] = {
    {"/lib/ld-musl-aarch64.so.1", OTHER_CPU("AArch64")},
    {"/etc/alpine-release", MUSL},
    {"/lib64/ld-linux-x86-64.so.2", NULL},
    {"/lib/ld-musl-x86_64.so.1", MUSL},
    {"/lib/ld-linux-aarch64.so.1", OTHER_CPU("AArch64")},
    {"/lib/ld-linux-armhf.so.3", OTHER_CPU("32-bit Arm")},
    {"/lib64/ld64.so.2", OTHER_CPU("POWER")},
    {"/lib/ld-linux.so.2", OTHER_CPU("32-bit x86")},
};

static void finish(int status) { system_call(SYS_exit_group, status, 0, 0, 0); }

static void fail(const char* words, const char* more) {
  const char* const parts[] = {"rgpu: ", words, more, "\n"};
  for (size_t i = 0; i < COUNT(parts); ++i) {
    system_call(SYS_write, 2, (long)parts[i], (long)length_of(parts[i]), 0);
  }
  finish(kExitFailure);
}

/* A link is not followed, since an absolute one would lead out of the root. */
static bool has(const char* root, const char* file) {
  static char path[4096];
  struct stat unused;
  path[0] = '\0';
  return append(path, sizeof path, root) && append(path, sizeof path, file) &&
         system_call(SYS_newfstatat, AT_FDCWD, (long)path, (long)&unused, AT_SYMLINK_NOFOLLOW) == 0;
}

static const char* obstacle_in(const char* root) {
  for (size_t i = 0; i < COUNT(kSigns); ++i) {
    if (has(root, kSigns[i].file)) return kSigns[i].obstacle;
  }
  return "the image has no /lib64/ld-linux-x86-64.so.2, and rgpu, like CUDA, needs glibc 2.17 or "
         "later on x86-64. Use an image based on Ubuntu, Debian or Red Hat";
}

/* The kernel leaves the count of arguments on the stack, then they, a null and the environment. */
__attribute__((used)) static void begin(long* stack) {
  const long count = stack[0];
  char** const words = (char**)(stack + 1);
  if (count < 2) fail("rgpu-enter is a part of `rgpu container`; run that instead", "");
  const bool only_checks = count == 3 && is_same(words[1], "--check");
  const char* obstacle = obstacle_in(only_checks ? words[2] : "");
  if (obstacle != NULL) fail(obstacle, "");
  if (only_checks) finish(0);
  system_call(SYS_execve, (long)words[1], (long)(words + 1), (long)(words + count + 1), 0);
  fail(words[1], " cannot be run. Mount rgpu's whole folder, and not as noexec");
}

__asm__(".text; .globl _start; _start: mov %rsp, %rdi; call begin");
