/* Stands behind the exports of cuBLAS and the other libraries on a server. It records each call in
 * the file that SPY_LIBRARY_SCRIPT names, and answers as that file says. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/libraries/exports/forward.h"

enum { kParameters = 40, kBytes = 1024 };

/* As in tests/libraries/spy.py. */
struct Argument {
  uint64_t word;
  uint64_t skips; /* so many bytes, before it reads and writes */
  uint32_t reads;
  uint32_t writes;
  uint32_t follows; /* so many of the addresses that it leads to; a word of each is read instead */
  uint32_t vectors; /* it leads to a std::vector of those; each is seen as its size and words */
  char seen[kBytes];
  char answer[kBytes];
};

struct Script {
  uint64_t calls;
  uint64_t result;
  const uint64_t* watched; /* read at each call, as an address that a library has kept is */
  uint64_t watched_word;
  uint32_t function;
  uint32_t count;
  uint32_t gives_text;
  uint32_t gives_variable; /* the one that `text` names */
  char text[64];
  struct Argument arguments[kParameters];
};

static struct Script* script;

__attribute__((constructor)) static void open_script(void) {
  const char* path = getenv("SPY_LIBRARY_SCRIPT");
  const int file = open(path != NULL ? path : "", O_RDWR | O_CLOEXEC);
  script = mmap(NULL, sizeof *script, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (script == MAP_FAILED) {
    perror("SPY_LIBRARY_SCRIPT");
    _exit(1);
  }
  close(file);
}

static void take_vectors(char* seen, const char* target) {
  struct Vector {
    const char *start, *end, *limit;
  };
  const struct Vector* outer = (const struct Vector*)target;
  for (const char* next = outer->start; next != outer->end; next += sizeof *outer) {
    const struct Vector* inner = (const struct Vector*)next;
    const uint64_t size = inner->end - inner->start;
    memcpy(seen, &size, sizeof size);
    if (size != 0) memcpy(seen + sizeof size, inner->start, size);
    seen += sizeof size + size;
  }
}

static void take(struct Argument* argument, uint64_t word) {
  char* target = NULL;
  memcpy(&target, &word, sizeof target);
  argument->word = word;
  if (target == NULL) return;
  memcpy(argument->seen, target + argument->skips, argument->reads);
  if (argument->vectors) take_vectors(argument->seen, target);
  for (size_t i = 0; i < argument->follows; ++i) {
    memcpy(argument->seen + i * sizeof word, ((char**)target)[i], sizeof word);
  }
  memcpy(target + argument->skips, argument->answer, argument->writes);
}

uint64_t rgpu_forward(unsigned function, const uint64_t* words, uint64_t fallback) {
  (void)fallback;
  script->function = function;
  for (size_t i = 0; i < script->count; ++i) take(&script->arguments[i], words[i]);
  if (script->watched != NULL) script->watched_word = *script->watched;
  ++script->calls;
  if (!script->gives_text) return script->result;
  return (uint64_t)(script->gives_variable ? getenv(script->text) : script->text);
}
