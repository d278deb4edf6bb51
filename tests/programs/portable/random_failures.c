/* Work with one doomed call in it, in a context of its own, as the failure may stick to that. */

#include "../doomed.h"
#include "random.h"

struct episode {
  struct memory* memory;
  CUcontext context;
  CUstream stream;
  CUevent event;
  CUfunction fold;
  CUdeviceptr device;
  char* pinned;
};

enum { KINDS = 6, BYTES = 4096 };

static CUresult call(struct episode* e, unsigned kind, bool is_doomed) {
  const unsigned value = is_doomed ? DOOMED_VALUE : 1;
  const size_t size = is_doomed ? DOOMED_SIZE : 8;
  switch (kind) {
    case 0:
      return cuMemsetD32Async(e->device, value, 1, e->stream);
    case 1:
      return cuStreamWriteValue32(e->stream, e->device, value, 0);
    case 2:
      return cuMemcpyDtoDAsync(e->device, e->device + BYTES / 2, size, e->stream);
    case 3:
      return cuMemcpyHtoDAsync(e->device, e->pinned, size, e->stream);
    case 4:
      return cuMemcpyDtoHAsync(e->pinned, e->device, size, e->stream);
    default:
      return cuLaunchKernel(e->fold, 1, 1, is_doomed ? DOOMED_GRID : 1, 1, 1, 1, 0, e->stream,
                            (void*[]){&e->device, (void*)&value}, NULL);
  }
}

/* Like a caching allocator, it takes any failure for its own. */
static void allocate_and_wait(void* episode) {
  const struct episode* e = episode;
  CUdeviceptr memory = 0;
  CU(cuCtxSetCurrent(e->context));
  CU(cuMemAlloc(&memory, BYTES));
  cuStreamSynchronize(e->stream);
}

static CUresult wait_for_it(struct episode* e) {
  unsigned word = 0;
  CUresult result = CUDA_ERROR_NOT_READY;
  switch (draw(e->memory, 5)) {
    case 0:
      return cuStreamSynchronize(e->stream);
    case 1:
      return cuCtxSynchronize();
    case 2:
      CU(cuEventRecord(e->event, e->stream));
      return cuEventSynchronize(e->event);
    case 3:
      while (result == CUDA_ERROR_NOT_READY) result = cuStreamQuery(e->stream);
      return result;
    default:
      return cuMemcpyDtoH(&word, e->device, sizeof word);
  }
}

bool doomed_call_fails(struct memory* memory) {
  struct episode e = {.memory = memory};
  CU(cuCtxCreate(&e.context, NULL, 0, 0));
  e.stream = new_stream(0);
  e.event = new_event(0);
  e.fold = kernel_in("kernels", "fold");
  e.device = device_zeros(BYTES);
  e.pinned = pinned_zeros(BYTES);
  for (unsigned kind = 0; kind < KINDS; kind++) CU(call(&e, kind, false));

  bool failed = call(&e, draw(memory, KINDS), true) != CUDA_SUCCESS;
  /* A caller may drop any of these. */
  for (unsigned left = draw(memory, 4); left != 0; left--) call(&e, draw(memory, KINDS), false);
  if (draw(memory, 2)) join(in_thread(allocate_and_wait, &e));
  failed = wait_for_it(&e) != CUDA_SUCCESS || failed;
  CU(cuCtxDestroy(e.context));
  return failed;
}
