/* Stream memory operations, the attributes of streams, and events of a whole context. */

#include "graphs/graphs.h"

static void check_comparisons(CUdeviceptr words, CUstream waiter, CUstream writer) {
  static const struct {
    unsigned flags, value, blocking, freeing;
  } trials[] = {{CU_STREAM_WAIT_VALUE_GEQ, 5, 4, 6},
                {CU_STREAM_WAIT_VALUE_GEQ, 1, 0xFFFFFFF0, 1},
                {CU_STREAM_WAIT_VALUE_EQ, 5, 6, 5},
                {CU_STREAM_WAIT_VALUE_AND, 6, 9, 2},
                {CU_STREAM_WAIT_VALUE_NOR, 1, 0xFFFFFFFE, 0xFFFFFFFC}};
  for (size_t i = 0; i < COUNT(trials); i++) {
    CU(cuStreamWriteValue32(waiter, words, trials[i].blocking, 0));
    CU(cuStreamSynchronize(waiter));
    CU(cuStreamWaitValue32(waiter, words, trials[i].value, trials[i].flags));
    sleep_ms(1);
    EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(waiter));
    CU(cuStreamWriteValue32(writer, words, trials[i].freeing, 0));
    CU(cuStreamSynchronize(waiter));
  }
  CU(cuStreamWriteValue64(waiter, words + 8, 7, 0));
  CU(cuStreamSynchronize(waiter));
  CU(cuStreamWaitValue64(waiter, words + 8, 1ULL << 32, CU_STREAM_WAIT_VALUE_GEQ));
  launch_fold(waiter, words + 4, 2);
  launch_fold(writer, words + 4, 1);
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(waiter));
  CU(cuStreamWriteValue64(writer, words + 8, 3ULL << 32, 0));
  CU(cuStreamSynchronize(waiter));
  CHECK(read_word(words + 4) == 1 * 31 + 2 && read_word(words + 12) == 3);
}

CASE(streams_wait_for_words_and_write_them) {
  start();
  const CUdeviceptr words = device_zeros(16);
  CUstream waiter = new_stream(CU_STREAM_NON_BLOCKING), writer = new_stream(CU_STREAM_NON_BLOCKING);
  launch_fold(writer, words, 0); /* loading a kernel lazily may wait for all streams */
  CU(cuCtxSynchronize());
  check_comparisons(words, waiter, writer);

  unsigned* host = mapped_zeros(16);
  host[0] = 3;
  host[2] = 9;
  CUstreamBatchMemOpParams batch[] = {
      memory_operation(CU_STREAM_MEM_OP_WAIT_VALUE_32, ADDRESS(host), 3),
      memory_operation(CU_STREAM_MEM_OP_WRITE_VALUE_32, ADDRESS(host + 1), 4),
      memory_operation(CU_STREAM_MEM_OP_BARRIER, 0, 0),
      memory_operation(CU_STREAM_MEM_OP_WRITE_VALUE_64, words, 5),
      memory_operation(CU_STREAM_MEM_OP_WAIT_VALUE_64, words, 5)};
  CU(cuStreamBatchMemOp(waiter, COUNT(batch), batch, 0));
  CU(cuStreamSynchronize(waiter));
  CHECK(host[1] == 4 && host[2] == 9 && read_word(words) == 5 && read_word(words + 4) == 0);

  static CUstreamBatchMemOpParams too_many[300];
  for (size_t i = 0; i < COUNT(too_many); i++) too_many[i] = batch[3];
  CUdeviceptr managed = 0;
  CU(cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL));
  REJECTED(cuStreamWriteValue32(writer, managed, 1, 0));
  INVALID(cuStreamWriteValue32(writer, words + 1, 1, 0));
  INVALID(cuStreamWriteValue64(writer, words + 4, 1, 0));
  INVALID(cuStreamWriteValue32(writer, words, 1, 8));
  INVALID(cuStreamWaitValue32(writer, 0, 0, 0));
  INVALID(cuStreamWaitValue64(writer, words, 0, 8));
  UNDEFINED(cuStreamBatchMemOp(writer, 1, NULL, 0));
  INVALID(cuStreamBatchMemOp(writer, 1, batch, 1));
  INVALID(cuStreamBatchMemOp(writer, COUNT(too_many), too_many, 0));
  batch[0].operation = 99;
  INVALID(cuStreamBatchMemOp(writer, 1, batch, 0));
  CU(cuCtxSynchronize());
}

static void check_attributes(void) {
  CUstream from = new_stream(0), to = new_stream(0);
  CUstreamAttrValue value = {0}, seen = {0};
  int priority = 1, window_limit = 0;
  CU(cuStreamGetPriority(to, &priority));
  CU(cuStreamGetAttribute(from, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &seen));
  OBSERVE(seen.syncPolicy);
  value.syncPolicy = CU_SYNC_POLICY_YIELD;
  CU(cuStreamSetAttribute(from, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  value.priority = -1;
  CU(cuStreamSetAttribute(from, CU_STREAM_ATTRIBUTE_PRIORITY, &value));
  CU(cuDeviceGetAttribute(&window_limit, CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE, 0));
  const CUaccessPolicyWindow window = {(void*)device_zeros(KIB), window_limit > 0 ? KIB : 0, 0.5F,
                                       CU_ACCESS_PROPERTY_PERSISTING, CU_ACCESS_PROPERTY_STREAMING};
  value.accessPolicyWindow = window;
  CU(cuStreamSetAttribute(from, CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW, &value));
  CU(cuStreamCopyAttributes(to, from));
  CU(cuStreamGetAttribute(to, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &seen));
  CHECK(seen.syncPolicy == CU_SYNC_POLICY_YIELD && priority == 0);
  CU(cuStreamGetAttribute(to, CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW, &seen));
  CHECK(seen.accessPolicyWindow.base_ptr == window.base_ptr);
  CHECK(seen.accessPolicyWindow.hitRatio == 0.5F);
  CU(cuStreamGetAttribute(to, CU_STREAM_ATTRIBUTE_PRIORITY, &seen));
  CU(cuStreamGetPriority(to, &priority));
  CHECK(seen.priority == -1 && priority == -1);

  value.accessPolicyWindow.hitRatio = 2;
  INVALID(cuStreamSetAttribute(to, CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW, &value));
  value.syncPolicy = 99;
  INVALID(cuStreamSetAttribute(to, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  UNDEFINED(cuStreamSetAttribute(to, CU_STREAM_ATTRIBUTE_PRIORITY, NULL));
  INVALID(cuStreamGetAttribute(to, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &seen));
  INVALID(cuStreamGetAttribute(to, CU_STREAM_ATTRIBUTE_PRIORITY, NULL));
}

CASE(streams_have_attributes_and_contexts_have_events) {
  start();
  check_attributes();

  const CUdeviceptr word = device_zeros(4);
  unsigned* seen = pinned_zeros(4);
  CUstream first = new_stream(CU_STREAM_NON_BLOCKING), second = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event(0);
  sem_t* gate = close_gate(first);
  CU(cuMemsetD32Async(word, 1, 1, first));
  CU(cuMemcpyDtoHAsync(seen, word, 4, first));
  CU(cuCtxRecordEvent(context, event));
  EXPECT(CUDA_ERROR_NOT_READY, cuEventQuery(event));
  CU(cuCtxWaitEvent(context, event));
  CU(cuMemcpyHtoDAsync(word, seen, 4, second));
  launch_fold(second, word, 2);
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(second));
  open_gate(gate);
  CU(cuEventSynchronize(event));
  CHECK(*seen == 1);
  CU(cuStreamSynchronize(second));
  CHECK(read_word(word) == 1 * 31 + 2);

  CUcontext other = NULL;
  CU(cuCtxCreate(&other, NULL, 0, 0));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuCtxRecordEvent(other, event));
  INVALID(cuStreamCopyAttributes(new_stream(0), first));
  CU(cuCtxWaitEvent(other, event));
  CU(cuCtxDestroy(other));
  REJECTED(cuCtxRecordEvent(context, NULL));
  REJECTED(cuCtxWaitEvent(context, NULL));
}
