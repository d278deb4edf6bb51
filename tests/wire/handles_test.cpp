// Natively the use of a stale handle is undefined. Here it must not reach an object that took the
// old one's place.

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

class StaleHandles : public WireTestInMode {
 protected:
  static CUresult launch_bare(void* function) {
    return cuLaunchKernel(static_cast<CUfunction>(function), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr,
                          nullptr);
  }
};
RUN_IN_MODES(StaleHandles, "tcp", "shm", "tcp_sync", "shm_sync");

TEST_P(StaleHandles, OfStreamsEventsAndFunctions) {
  unsigned flags = 0;
  int value = 0;
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event();
  CUfunction function = kernel;
  EXPECT_OK(cuStreamGetFlags(stream, &flags));
  EXPECT_OK(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
  EXPECT_OK(launch(nullptr, 1));
  EXPECT_OK(cuStreamDestroy(stream));
  EXPECT_OK(cuEventDestroy(event));
  EXPECT_OK(cuModuleUnload(module));
  start();
  EXPECT_NE(new_event(), event);
  EXPECT_NE(new_stream(), stream);
  EXPECT_EQ(cuStreamGetFlags(stream, &flags), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuMemcpyHtoDAsync(word, &flags, 4, stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventRecord(event, nullptr), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventQuery(reinterpret_cast<CUevent>(new_stream())), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventQuery(reinterpret_cast<CUevent>(&flags)), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_NUM_REGS, function),
            CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch_bare(function), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_OK(cuCtxSynchronize());
}

TEST_P(StaleHandles, OfAContextAndWhatItHeld) {
  CUcontext own = nullptr;
  start();
  EXPECT_OK(cuCtxCreate(&own, nullptr, 0, 0));
  CUstream stream = new_stream();
  EXPECT_OK(cuCtxDestroy(own));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuCtxSetCurrent(own), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_EQ(cuCtxDestroy(own), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_OK(cuCtxSynchronize());
}

TEST_P(StaleHandles, OfALibraryAndItsKernels) {
  CUlibrary library = nullptr;
  CUkernel found = nullptr;
  CUfunction function = nullptr;
  start();
  EXPECT_OK(
      cuLibraryLoadData(&library, ".version 8.0\n", nullptr, nullptr, 0, nullptr, nullptr, 0));
  EXPECT_OK(cuLibraryGetKernel(&found, library, "kernel"));
  EXPECT_OK(cuKernelGetFunction(&function, found));
  EXPECT_OK(cuLibraryUnload(library));
  EXPECT_EQ(cuLibraryGetKernel(&found, library, "kernel"), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch_bare(found), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch_bare(function), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_OK(cuCtxSynchronize());
}

TEST_P(StaleHandles, OfAGraphAndItsNodes) {
  CUgraph graph = nullptr;
  CUgraph child = nullptr;
  CUgraphNode node = nullptr;
  CUgraphExec exec = nullptr;
  std::size_t count = 0;
  start();
  EXPECT_OK(cuGraphCreate(&graph, 0));
  EXPECT_OK(cuGraphCreate(&child, 0));
  EXPECT_OK(cuGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
  EXPECT_OK(cuGraphDestroy(child));
  EXPECT_OK(cuGraphChildGraphNodeGetGraph(node, &child));
  EXPECT_OK(cuGraphInstantiate(&exec, graph, 0));
  EXPECT_OK(cuGraphLaunch(exec, nullptr));
  EXPECT_OK(cuGraphExecDestroy(exec));
  EXPECT_OK(cuGraphDestroy(graph));
  EXPECT_EQ(cuGraphLaunch(exec, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuGraphDestroyNode(node), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuGraphGetNodes(child, nullptr, &count), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuCtxSynchronize());
}

}  // namespace rgpu::test
