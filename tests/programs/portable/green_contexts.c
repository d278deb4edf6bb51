/* Contexts that have part of a device, and the other calls on a context as a whole. */

#include "../mappings.h"

#define SM CU_DEV_RESOURCE_TYPE_SM

/* Gives half of the device, or as near to that as it can be split. */
static CUdevResourceDesc describe_half(unsigned* processors) {
  CUdevResource whole, seen, half, rest, parts[2];
  CUdevResourceDesc description = NULL;
  unsigned groups = 0;
  CU(cuDeviceGetDevResource(0, &whole, SM));
  CU(cuCtxGetDevResource(context, &seen, SM));
  CHECK(whole.type == SM && seen.sm.smCount == whole.sm.smCount &&
        (int)whole.sm.smCount == device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  const unsigned least = whole.sm.smCount / 2;
  CU(cuDevSmResourceSplitByCount(NULL, &groups, &whole, NULL, 0, least));
  CHECK(groups >= 1);
  groups = 1;
  CU(cuDevSmResourceSplitByCount(&half, &groups, &whole, &rest, 0, least));
  CHECK(groups == 1 && half.sm.smCount >= least &&
        half.sm.smCount + rest.sm.smCount == whole.sm.smCount);
  parts[0] = half;
  parts[1] = rest;
  CU(cuDevResourceGenerateDesc(&description, parts, 2));

  parts[1] = whole;
  OBSERVE(cuDevResourceGenerateDesc(&description, parts, 2));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuDevResourceGenerateDesc(NULL, &half, 1));
  EXPECT(CUDA_ERROR_INVALID_RESOURCE_TYPE, cuDeviceGetDevResource(0, &seen, 0));
  EXPECT(CUDA_ERROR_INVALID_DEVICE, cuDeviceGetDevResource(99, &seen, SM));
  REJECTED(cuDeviceGetDevResource(0, NULL, SM));
  REJECTED(cuDevSmResourceSplitByCount(&seen, &groups, &half, NULL, 0, 1));
  REJECTED(cuDevSmResourceSplitByCount(&seen, &groups, &whole, NULL, 0, 100000));
  REJECTED(cuDevSmResourceSplitByCount(&seen, NULL, &whole, NULL, 0, 1));
  memset(&seen, 0, sizeof seen);
  REJECTED(cuDevResourceGenerateDesc(&description, &seen, 1));

  CU(cuDevResourceGenerateDesc(&description, &half, 1));
  *processors = half.sm.smCount;
  return description;
}

static void check_owners(CUstream stream, CUgreenCtx green, CUcontext converted) {
  CUgreenCtx found = NULL;
  CUcontext owner = NULL;
  int priority = 1;
  CU(cuStreamGetGreenCtx(stream, &found));
  CHECK(found == green);
  CU(cuStreamGetGreenCtx(NULL, &found));
  CHECK(found == NULL);
  CU(cuStreamGetCtx_v2(stream, &owner, &found));
  CHECK(owner == context && found == green);
  CU(cuStreamGetCtx(stream, &owner));
  CHECK(owner == converted);
  CU(cuStreamGetPriority(stream, &priority));
  CHECK(priority == -1);
}

/* Work of the primary context and of the green one, ordered by events alone. */
static void check_order(CUstream stream, CUgreenCtx green) {
  const CUdeviceptr word = device_zeros(4);
  CUstream outside = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent before = new_event(0), after = new_event(0);
  launch_add(stream, word, 1, 0);
  CU(cuStreamSynchronize(stream));
  sem_t* gate = close_gate(outside);
  CU(cuMemsetD32Async(word, 5, 1, outside));
  CU(cuEventRecord(before, outside));
  CU(cuGreenCtxWaitEvent(green, before));
  launch_add(stream, word, 1, 2);
  CU(cuGreenCtxRecordEvent(green, after));
  EXPECT(CUDA_ERROR_NOT_READY, cuEventQuery(after));
  open_gate(gate);
  CU(cuEventSynchronize(after));
  CHECK(read_word(word) == 7);
}

CASE(green_contexts) {
  CUgreenCtx green = NULL;
  CUcontext converted = NULL;
  CUstream stream = NULL;
  CUdevResource resource;
  unsigned processors = 0;
  unsigned long long id = 0, current_id = 1;
  start();
  CUdevResourceDesc description = describe_half(&processors);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuGreenCtxCreate(&green, description, 0, 0));
  REJECTED(cuGreenCtxCreate(&green, description, 99, CU_GREEN_CTX_DEFAULT_STREAM));
  CU(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CU(cuGreenCtxGetDevResource(green, &resource, SM));
  CHECK(resource.sm.smCount == processors);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuGreenCtxStreamCreate(&stream, green, 0, 0));
  CU(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, -1));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuCtxFromGreenCtx(NULL, green));
  CU(cuCtxFromGreenCtx(&converted, green));
  check_owners(stream, green, converted);
  check_order(stream, green);

  /* What is made while it is current belongs to the primary context. */
  CU(cuGreenCtxGetId(green, &id));
  CU(cuCtxPushCurrent(converted));
  CU(cuGreenCtxGetId(NULL, &current_id));
  CU(cuCtxGetDevResource(converted, &resource, SM));
  CHECK(id == current_id && resource.sm.smCount == processors);
  const CUdeviceptr word = device_zeros(4);
  unsigned* pinned = pinned_zeros(4);
  CUevent event = new_event(0);
  launch_add(NULL, word, 1, 3);
  CU(cuMemcpyDtoHAsync(pinned, word, 4, NULL));
  CU(cuEventRecord(event, NULL));
  CU(cuEventSynchronize(event));
  CU(cuCtxPopCurrent(NULL));
  CU(cuStreamDestroy(stream));
  CU(cuGreenCtxDestroy(green));
  launch_add(NULL, word, 1, 1);
  CHECK(*pinned == 3 && read_word(word) == 4);
  CU(cuMemFreeHost(pinned));
  CU(cuMemFree(word));
  REJECTED(cuGreenCtxGetId(NULL, &id));
}

static void check_affinity(void) {
  CUexecAffinityParam wanted = {CU_EXEC_AFFINITY_TYPE_SM_COUNT, {{1}}}, got;
  CUctxCreateParams parameters = {&wanted, 1, NULL};
  CUcontext limited = NULL;
  int supported = -1;
  CU(cuDeviceGetExecAffinitySupport(&supported, CU_EXEC_AFFINITY_TYPE_MAX, 0));
  OBSERVE(supported);
  CU(cuDeviceGetExecAffinitySupport(&supported, wanted.type, 0));
  FACT(supported);
  EXPECT(supported ? CUDA_SUCCESS : CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY,
         cuCtxCreate(&limited, &parameters, 0, 0));
  if (!supported) return;
  CU(cuCtxGetExecAffinity(&got, wanted.type));
  CHECK(got.type == wanted.type && got.param.smCount.val >= 1 &&
        (int)got.param.smCount.val < device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  CHECK(cuCtxGetExecAffinity(NULL, wanted.type) != CUDA_SUCCESS);
  CU(cuCtxDestroy(limited));
  wanted.param.smCount.val = 0;
  CHECK(cuCtxCreate(&limited, &parameters, 0, 0) != CUDA_SUCCESS);
}

static void check_attachments(void) {
  CUcontext made = NULL, found = NULL;
  CU(cuCtxCreate(&made, NULL, 0, 0));
  const CUdeviceptr word = device_zeros(4);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuCtxAttach(&found, 1));
  CU(cuCtxAttach(&found, 0));
  CHECK(found == made);
  CU(cuCtxDetach(found));
  CHECK(read_word(word) == 0);
  CU(cuCtxDetach(made));
  CU(cuCtxGetCurrent(&found));
  CHECK(found == context);
}

/* The answers for one device; remote/memory.c has those for two. */
static void check_links(void) {
  CUatomicOperation operations[] = {CU_ATOMIC_OPERATION_CAS, CU_ATOMIC_OPERATION_MAX};
  unsigned capabilities[2] = {~0U, ~0U};
  int value = 1;
  CU(cuDeviceCanAccessPeer(&value, 0, 0));
  CHECK(value == 0);
  EXPECT(CUDA_ERROR_INVALID_DEVICE, cuDeviceCanAccessPeer(&value, 0, 99));
  EXPECT(CUDA_ERROR_INVALID_DEVICE,
         cuDeviceGetP2PAttribute(&value, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, 0, 0));
  EXPECT(CUDA_ERROR_INVALID_DEVICE,
         cuDeviceGetP2PAtomicCapabilities(capabilities, operations, 1, 0, 0));
  REJECTED(cuCtxEnablePeerAccess(context, 0));
  REJECTED(cuCtxDisablePeerAccess(context));
  EXPECT(CUDA_ERROR_INVALID_VALUE,
         cuDeviceGetHostAtomicCapabilities(capabilities, operations, 2, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuDeviceGetHostAtomicCapabilities(NULL, operations, 1, 0));
  CU(cuDeviceGetHostAtomicCapabilities(capabilities, operations, 1, 0));
  CHECK(capabilities[1] == ~0U);
  /* An H100 lists some, though its attributes say that it has none. */
  CHECK(!is_cpu_device() ||
        (capabilities[0] != 0) ==
            (device_attribute(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) ||
             device_attribute(CU_DEVICE_ATTRIBUTE_ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED)));
  OBSERVE(cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                     CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER));
  REJECTED(cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, 1));
}

/* The upload's bytes are those that the host function, in another stream, has left. */
static void check_context_events(void) {
  unsigned* pinned = pinned_zeros(4);
  const CUdeviceptr word = device_zeros(4);
  CUstream first = new_stream(CU_STREAM_NON_BLOCKING), second = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event(0);
  sem_t* gate = close_gate(first);
  CU(cuCtxRecordEvent(context, event));
  CU(cuCtxWaitEvent(context, event));
  CU(cuMemcpyHtoDAsync(word, pinned, 4, second));
  EXPECT(CUDA_ERROR_NOT_READY, cuEventQuery(event));
  *pinned = 12;
  open_gate(gate);
  CU(cuStreamSynchronize(second));
  CHECK(read_word(word) == 12);
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuCtxRecordEvent(context, NULL));
}

CASE(context_extras) {
  CUcontext none = NULL;
  start();
  check_affinity();
  check_attachments();
  check_context_events();
  check_links();
  OBSERVE(cuCtxResetPersistingL2Cache());
  CU(cuCtxSetCurrent(NULL));
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuCtxAttach(&none, 0));
  REJECTED(cuCtxResetPersistingL2Cache());
}
