/* Reads a library's headers from its file, without loading it. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

struct ElfFile {
  int file;
  Elf64_Ehdr header;
};

enum Opened { kOpened, kMissing, kNotLibrary };

/* After kOpened, the caller closes `elf->file`. */
enum Opened open_library(struct ElfFile* elf, const char* path);

/* The size of its thread-local storage, with the padding that it may need. */
size_t thread_local_bytes(const struct ElfFile* elf);

/* Whether its .rodata holds this string. True if it has no such section. */
bool has_constant(const struct ElfFile* elf, const char* text);

/* The name of one of the libraries that it is linked with. False after the last. */
bool read_needed(const struct ElfFile* elf, unsigned index, char* name, size_t capacity);

/* The soname that it was built with, or "". NVIDIA gives that name to the symbols' version too,
 * where it stays when a wheel renames the library. */
void read_original_name(const struct ElfFile* elf, char* name, size_t capacity);
