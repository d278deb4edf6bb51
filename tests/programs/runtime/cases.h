/* The cases of the runtime API. They are built twice: for CUDA 13 with the legacy default stream,
 * and for CUDA 12 with the per-thread one. They use a second device if there is one.
 */
#pragma once

#include "../harness.h"
#include "kernels.h"

#define RT(call) expect(__FILE__, __LINE__, #call, CUDA_SUCCESS, (CUresult)(call))
#define GIVES(code, call) expect(__FILE__, __LINE__, #call, (CUresult)(code), (CUresult)(call))
#define FAILS(call) rejected(__FILE__, __LINE__, #call, (CUresult)(call))

/* For what a device need not offer: the runtime's answer must be the driver's. */
#define AGREES(call, driver_call) GIVES(driver_call, call)

/* CUDA 13 gave the newest form of these functions the plain name. */
#if CUDART_VERSION < 13000
#define NEWEST(name) name##_v2
#else
#define NEWEST(name) name
#endif

static const dim3 ONE = {1, 1, 1};

unsigned* zero_words(size_t count);
unsigned word_at(const unsigned* device);
cudaStream_t created_stream(void);
int device_count(void);
void add_on(cudaStream_t stream, unsigned* data, unsigned count, unsigned value);

/* A host function that counts its calls in an int. */
void count_call(void* counter);
