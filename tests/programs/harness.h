/* The frame of the end-to-end programs: ordinary C on the driver API, with one case to a process.
 *
 *   PROGRAM --list
 *   PROGRAM CASE [NUMBER]
 *
 * A case checks what the CUDA documentation promises, and prints what it leaves open (OBSERVE), so
 * that a native run and a run through rgpu can be compared line by line. The CPU device must print
 * what a GPU has printed, apart from the lines that tell of the device itself (FACT).
 */
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define CASE(name)                                                                     \
  static void name(void);                                                              \
  __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); } \
  static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0))
#define EXPECT(code, call) expect(__FILE__, __LINE__, #call, code, call)
#define CU(call) expect(__FILE__, __LINE__, #call, CUDA_SUCCESS, call)
#define OBSERVE(expression) printf("%s -> %lld\n", #expression, (long long)(expression))
#define FACT(expression) fact("%s -> %lld", #expression, (long long)(expression))

/* The call must fail; which error it gives is printed. */
#define REJECTED(call) rejected(__FILE__, __LINE__, #call, call)

/* The call may crash NVIDIA's driver, so it is made only on the CPU device, where it must fail. */
#define UNDEFINED(call) CHECK(!is_cpu_device() || (int)(call) != 0)

void add_case(const char* name, void (*run)(void));
bool is_cpu_device(void);
__attribute__((format(printf, 1, 2))) void fact(const char* format, ...);

/* Ends the case. With RGPU_TEST_GO_ON set it returns a few times, so that one run on a new driver
 * shows more than its first difference. */
#ifdef __clang_analyzer__
_Noreturn
#endif
    void
    fail(const char* file, int line, const char* what, int result);
void expect(const char* file, int line, const char* call, CUresult wanted, CUresult got);
void rejected(const char* file, int line, const char* call, CUresult got);

/* The NUMBER argument. */
extern long number;

/* Set by start(): device 0's primary context, now current, with kernels.cu loaded. */
extern CUcontext context;
extern CUmodule module;
void start(void);

/* A file beside this program, and its contents with a NUL after them. */
const char* beside_program(const char* name);
char* read_file(const char* path, size_t* size);

CUfunction kernel(const char* name);

/* Loads kernels/FILE.cu anew into the current context. */
CUmodule module_of(const char* file);
CUfunction kernel_in(const char* file, const char* name);

CUstream new_stream(unsigned flags);
CUevent new_event(unsigned flags);
CUdeviceptr device_zeros(size_t size);
void* pinned_zeros(size_t size);
unsigned read_word(CUdeviceptr address);

void launch_add(CUstream stream, CUdeviceptr data, unsigned count, unsigned value);
void launch_fold(CUstream stream, CUdeviceptr word, unsigned value);
void launch_linger(CUstream stream, unsigned milliseconds);

/* For a word that only the device or another process orders, which ThreadSanitizer cannot see. */
unsigned peek(const unsigned* word);
void poke(unsigned* word, unsigned value);

void fill(void* bytes, size_t size, unsigned seed);
void sleep_ms(unsigned milliseconds);

/* Runs a function on a new thread, which has the same context by the time this returns. */
pthread_t in_thread(void (*run)(void*), void* argument);
void join(pthread_t thread);

/* Sends `size` bytes of `host` to the device, and checks them through pageable memory; then the
 * same the other way. */
void check_copies_of(void* host, CUdeviceptr device, size_t size, unsigned seed);
void check_copies_with(void* pageable, void* host, CUdeviceptr device, size_t size, unsigned seed);

/* A host function that holds its stream until the gate is opened. */
sem_t* close_gate(CUstream stream);
void open_gate(sem_t* gate);

/* Prints "ready", and waits for a line on stdin: the test acts in between. */
void pause_for_test(void);
