/* With any audit module, the loader sizes each thread's static TLS before it has seen the
 * program's libraries. One with a large block (jemalloc, ThreadSanitizer) then fails to load,
 * unless GLIBC_TUNABLES reserves room. But that room comes out of every thread's stack, and a
 * megabyte of it would make pthread_create refuse small stacks. So `rgpu run` reserves little,
 * and a program that needs more is started again with more, before any of its code has run. */
#pragma once

void read_tls_setting(char** arguments, char** environment);

/* For each library that is loaded at the start. Does not return if the program starts again. */
void make_room_for(const char* library);

/* Hides the larger reservation from the program, whose children may not need it. */
void restore_tls_setting(void);
