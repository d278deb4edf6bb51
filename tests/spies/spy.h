/* What the spies share. Each stands before a real library, appends a line for each call of
 * interest to the file $SPY_TRACE, and misbehaves as the words in $SPY say. A line is:
 *
 *   SECONDS PROGRAM PID THREAD EVENT [DETAIL...]
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static inline bool told(const char* word) {
  const char* words = getenv("SPY");
  return words != NULL && strstr(words, word) != NULL;
}

static int trace_file = -1;

__attribute__((constructor)) static void open_trace(void) {
  const char* path = getenv("SPY_TRACE");
  if (path != NULL) trace_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

__attribute__((format(printf, 1, 2))) static inline void trace(const char* format, ...) {
  if (trace_file < 0) return;
  const int error = errno;
  char event[128];
  va_list details;
  va_start(details, format);
  vsnprintf(event, sizeof event, format, details);
  va_end(details);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  dprintf(trace_file, "%ld.%06ld %s %d %d %s\n", now.tv_sec, now.tv_nsec / 1000,
          program_invocation_short_name, getpid(), gettid(), event);
  errno = error;
}
