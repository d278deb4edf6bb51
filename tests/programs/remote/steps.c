/* Steps that are repeated NUMBER times, so that a test can take the cost of one from the slope. */

#include "../harness.h"

enum { INPUT = 600 * 1000, OUTPUT = 4 * 1000 };

CASE(inference) {
  start();
  const CUdeviceptr device = device_zeros(INPUT);
  unsigned *input = pinned_zeros(2 * INPUT), *output = pinned_zeros(2 * OUTPUT);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  for (unsigned step = 0; step < number; step++) {
    *input = step;
    CU(cuMemcpyHtoDAsync(device, input, INPUT, stream));
    for (unsigned layer = 1; layer <= 20; layer++) launch_add(stream, device, step + layer, 1);
    CU(cuMemcpyDtoHAsync(output, device, OUTPUT, stream));
    CU(cuStreamSynchronize(stream));
    CHECK(*output == step + 20);
  }
}

CASE(events_and_streams) {
  start();
  for (long step = 0; step < number; step++) {
    CUstream stream = new_stream(0);
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    CU(cuEventRecord(event, stream));
    CU(cuStreamWaitEvent(NULL, event, 0));
    CU(cuEventDestroy(event));
    CU(cuStreamDestroy(stream));
  }
  CU(cuCtxSynchronize());
}

CASE(allocate_and_free) {
  start();
  for (long step = 0; step < number; step++) {
    CUdeviceptr address = 0;
    CU(cuMemAlloc(&address, MIB));
    CU(cuMemsetD32(address, 0, 16));
    CU(cuMemFree(address));
  }
}

CASE(upload_16_mib) {
  start();
  const CUdeviceptr device = device_zeros(16 * MIB);
  char* host = pinned_zeros(16 * MIB);
  for (long step = 0; step < number; step++) CU(cuMemcpyHtoD(device, host, 16 * MIB));
}

/* Both ways, waiting and not. */
CASE(pinned_64_mib) {
  const size_t size = 64 * MIB;
  CUdeviceptr device = 0;
  start();
  CU(cuMemAlloc(&device, size));
  char *source = pinned_zeros(size), *back = pinned_zeros(size);
  fill(source, size, 1);
  for (long step = 0; step < number; step++) {
    for (size_t at = 0; at < size; at += 4 * KIB) source[at]++;
    CU(cuMemcpyHtoDAsync(device, source, size, NULL));
    CU(step % 2 ? cuMemcpyDtoH(back, device, size) : cuMemcpyDtoHAsync(back, device, size, NULL));
    CU(cuStreamSynchronize(NULL));
    CHECK(memcmp(source, back, size) == 0);
  }
}

CASE(registered_2_mib) {
  const size_t size = 2 * MIB;
  start();
  const CUdeviceptr device = device_zeros(size);
  char* host = malloc(size);
  CU(cuMemHostRegister(host, size, 0));
  for (long step = 0; step < number; step++) {
    memset(host, (int)step + 1, size);
    CU(cuMemcpyHtoD(device, host, size));
    memset(host, 0, size);
    CU(cuMemcpyDtoH(host, device, size));
    CHECK(host[0] == step + 1 && host[size - 1] == step + 1);
  }
  CU(cuMemHostUnregister(host));
  free(host);
}

CASE(pageable_2_mib) {
  static char host[2 * MIB];
  start();
  const CUdeviceptr device = device_zeros(sizeof host);
  for (long step = 0; step < number; step++) {
    CU(cuMemcpyHtoD(device, host, sizeof host));
    CU(cuMemcpyDtoH(host, device, sizeof host));
  }
}

CASE(download_16_mib) {
  start();
  const CUdeviceptr device = device_zeros(16 * MIB);
  char* host = pinned_zeros(16 * MIB);
  for (long step = 0; step < number; step++) {
    CU(cuMemcpyDtoH(host, device, 16 * MIB));
    launch_add(NULL, device, 1, 1);
  }
  CU(cuCtxSynchronize());
}
