/* Costs and messages of libraries, graphs and mirrored memory. */

#include "../harness.h"

static CUgraphExec instantiate_capture(CUstream stream) {
  CUgraph graph = NULL;
  CUgraphExec exec = NULL;
  CU(cuStreamEndCapture(stream, &graph));
  CU(cuGraphInstantiate(&exec, graph, 0));
  CU(cuGraphDestroy(graph));
  return exec;
}

CASE(launches_of_a_librarys_kernel) {
  CUlibrary library = NULL;
  CUkernel fold = NULL;
  start();
  CUdeviceptr word = device_zeros(4);
  CUlaunchAttribute priority = {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY};
  const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, NULL, &priority, 1};
  CU(cuLibraryLoadFromFile(&library, beside_program("kernels.ptx"), NULL, NULL, 0, NULL, NULL, 0));
  unsigned expected = 0;
  for (unsigned step = 0; step < number; step++) {
    void* arguments[] = {&word, &step};
    CU(cuLibraryGetKernel(&fold, library, "fold"));
    CU(cuLaunchKernel((CUfunction)fold, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    CU(cuLaunchKernelEx(&config, (CUfunction)fold, arguments, NULL));
    expected = (expected * 31 + step) * 31 + step;
  }
  CHECK(read_word(word) == expected);
}

CASE(captured_launches) {
  start();
  const CUdeviceptr word = device_zeros(4);
  CUstream stream = new_stream(0);
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (long step = 0; step < number; step++) launch_add(stream, word, 1, 1);
  CU(cuGraphLaunch(instantiate_capture(stream), stream));
  CHECK(read_word(word) == number);
}

/* Each step changes one word of the input. */
CASE(inference_by_graph) {
  start();
  const CUdeviceptr device = device_zeros(MIB);
  unsigned *input = pinned_zeros(MIB), *output = pinned_zeros(KIB);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  fill(input, MIB, 1);
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CU(cuMemcpyHtoDAsync(device, input, MIB, stream));
  for (int layer = 0; layer < 20; layer++) launch_add(stream, device, 1, 1);
  CU(cuMemcpyDtoHAsync(output, device, KIB, stream));
  CUgraphExec exec = instantiate_capture(stream);
  for (unsigned step = 0; step < number; step++) {
    *input = step;
    CU(cuGraphLaunch(exec, stream));
    CU(cuStreamSynchronize(stream));
    CHECK(*output == step + 20);
  }
}

CASE(one_word_of_managed_memory) {
  CUdeviceptr managed = 0;
  start();
  CU(cuMemAllocManaged(&managed, MIB, CU_MEM_ATTACH_GLOBAL));
  unsigned* words = (unsigned*)managed;
  fill(words, MIB, 1);
  for (unsigned step = 0; step < number; step++) {
    words[9999] = step;
    launch_add(NULL, managed + 9999 * 4, 1, 1);
    CU(cuCtxSynchronize());
    CHECK(words[9999] == step + 1);
  }
}

CASE(passes_too_long_an_array) {
  enum { TOO_MANY = 40000 };
  static CUgraphNode nodes[TOO_MANY];
  CUgraph graph = NULL;
  size_t count = TOO_MANY;
  start();
  CU(cuGraphCreate(&graph, 0));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuGraphGetNodes(graph, nodes, &count));
  CU(cuGraphGetNodes(graph, NULL, &count));
}

/* NUMBER chooses the call. */
CASE(brings_ptx_from_the_future) {
  static char ptx[] = ".version 99.0\n.target sm_75\n.address_size 64\n.entry k() { ret; }\n";
  CUlibrary library = NULL;
  CUkernel found = NULL;
  CUfunction function = NULL;
  CUlinkState state = NULL;
  start();
  CU(cuLinkCreate(0, NULL, NULL, &state));
  CUresult result = number == 0 ? cuModuleLoadData(&module, ptx)
                    : number == 1
                        ? cuLinkAddData(state, CU_JIT_INPUT_PTX, ptx, sizeof ptx, "", 0, NULL, NULL)
                        : cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0);
  if (result == CUDA_SUCCESS) result = cuLibraryGetKernel(&found, library, "k");
  if (result == CUDA_SUCCESS) result = cuKernelGetFunction(&function, found);
  CHECK(result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

CASE(prints_its_devices) {
  int count = 0;
  if (cuInit(0) != CUDA_ERROR_NO_DEVICE) CU(cuDeviceGetCount(&count));
  for (int device = 0; device < count; device++) {
    char id[32];
    CU(cuDeviceGetPCIBusId(id, sizeof id, device));
    puts(id);
  }
}
