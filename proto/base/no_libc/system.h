/* What the audit module and rgpu-enter have in place of a C library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Returns the kernel's result: an error is its negated number. */
long system_call(long number, long a, long b, long c, long d);

/* Negative on failure. */
int open_to_read(const char* path);
void close_file(int file);

/* Whether all of the bytes were there. */
bool read_at(int file, void* bytes, size_t size, size_t offset);
bool file_exists(const char* path);

size_t length_of(const char* text);
bool is_same(const char* a, const char* b);

/* What follows `prefix`, or null if `text` does not start with it. */
const char* after_prefix(const char* text, const char* prefix);

/* The first place of `part` in `text`, or null. */
const char* find_part(const char* text, const char* part);
const char* base_name(const char* path);

/* Adds `tail` to the string in `text`. False if it does not fit in `capacity` bytes. */
bool append(char* text, size_t capacity, const char* tail);

/* The place in `environment` that holds this variable, given as "NAME=", or null. */
char** find_variable(char** environment, const char* name);

/* The compiler may call these by itself. */
void* memset(void* bytes, int value, size_t size);
void* memcpy(void* destination, const void* source, size_t size);
