// What the CPU device promises of graphs beyond the manual. tests/programs/portable has the rest.
#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

constexpr const char* kAppendOne = "ld.u32 r0, [p]; mad.lo.u32 r0, r0, 10, 1; st.u32 [p], r0;";

class CpuGraph : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    ASSERT_OK(cuGraphCreate(&graph, 0));
  }

  void TearDown() override {
    if (exec != nullptr) {
      EXPECT_OK(cuGraphExecDestroy(exec));
    }
    EXPECT_OK(cuGraphDestroy(graph));
    DeviceTest::TearDown();
  }

  CUgraphNode add_kernel(CUfunction kernel, CUdeviceptr argument, CUgraphNode after = nullptr) {
    void* arguments[] = {&argument};
    const CUDA_KERNEL_NODE_PARAMS_v1 launch{kernel, 1, 1, 1, 1, 1, 1, 0, arguments, nullptr};
    CUgraphNode node = nullptr;
    EXPECT_OK(cuGraphAddKernelNode(&node, graph, &after, after != nullptr ? 1 : 0, &launch));
    return node;
  }

  CUresult run() {
    if (exec == nullptr) {
      EXPECT_OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    }
    const CUresult launched = cuGraphLaunch(exec, nullptr);
    return launched != CUDA_SUCCESS ? launched : cuCtxSynchronize();
  }

  CUgraph graph = nullptr;
  CUgraphExec exec = nullptr;
};

TEST_F(CpuGraph, AMissingEdgeShows) {
  const CUdeviceptr word = upload<unsigned>({5});
  add_kernel(kernel_of("st.u32 [p], 2;"), word);
  add_kernel(kernel_of(kAppendOne), word);
  EXPECT_OK(run());
  EXPECT_EQ(download<unsigned>(word, 1)[0], 2U);
}

TEST_F(CpuGraph, AFaultStopsTheNodesAfterIt) {
  unsigned* word = pinned_words(1);
  *word = 0;
  add_kernel(kernel_of(kAppendOne), address_of(word), add_kernel(kernel_of("trap;"), 0));
  testing::internal::CaptureStderr();
  EXPECT_EQ(run(), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("stopped kernel k"), std::string::npos);
  EXPECT_EQ(*word, 0U);
}

TEST_F(CpuGraph, NodesRunInTheirOwnContextsWhileThoseLast) {
  CUcontext other = nullptr;
  ASSERT_OK(cuCtxCreate_v2(&other, 0, 1));
  const CUdeviceptr word = upload<unsigned>({4});
  CUfunction kernel = kernel_of(kAppendOne);
  ASSERT_OK(cuCtxPopCurrent_v2(nullptr));
  add_kernel(kernel, word);
  EXPECT_OK(run());
  EXPECT_EQ(download<unsigned>(word, 1)[0], 41U);
  ASSERT_OK(cuCtxDestroy_v2(other));
  EXPECT_EQ(run(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST_F(CpuGraph, ACaptureEndsWithItsContext) {
  CUcontext other = nullptr;
  ASSERT_OK(cuCtxCreate_v2(&other, 0, 0));
  ASSERT_OK(cuStreamBeginCaptureToGraph(new_stream(), graph, nullptr, nullptr, 0,
                                        CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(cuGraphDestroy(graph), CUDA_ERROR_ILLEGAL_STATE);
  ASSERT_OK(cuCtxDestroy_v2(other));
  EXPECT_OK(run());
  EXPECT_NE(allocate(4), 0U);
}

TEST_F(CpuGraph, LookingAtOtherWorkIsUnsafeInAGlobalCapture) {
  CUstream capturing = new_stream();
  CUstream other = new_stream();
  ASSERT_OK(cuStreamBeginCapture_v2(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(on_another_thread([=] { return cuStreamQuery(other); }).get(),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CUgraph captured = nullptr;
  EXPECT_EQ(cuStreamEndCapture(capturing, &captured), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(CpuGraph, ALaunchTakesOnePlaceInTheQueue) {
  constexpr unsigned kNodes = 3000;
  const CUdeviceptr word = upload<unsigned>({0});
  CUfunction kernel = kernel_of("red.add.u32 [p], 1;");
  CUgraphNode last = nullptr;
  for (unsigned i = 0; i < kNodes; ++i) last = add_kernel(kernel, word, last);
  ASSERT_OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
  Gate gate(nullptr);
  EXPECT_OK(cuGraphLaunch(exec, nullptr));
  gate.open();
  EXPECT_EQ(download<unsigned>(word, 1)[0], kNodes);
}

TEST_F(CpuGraph, StaleHandlesAreRejected) {
  CUgraph doomed = nullptr;
  CUgraphNode node = nullptr;
  CUgraphExec instance = nullptr;
  ASSERT_OK(cuGraphCreate(&doomed, 0));
  ASSERT_OK(cuGraphAddEmptyNode(&node, doomed, nullptr, 0));
  ASSERT_OK(cuGraphInstantiateWithFlags(&instance, doomed, 0));
  ASSERT_OK(cuGraphDestroy(doomed));
  ASSERT_OK(cuGraphExecDestroy(instance));
  EXPECT_EQ(cuGraphDestroy(doomed), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuGraphDestroyNode(node), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuGraphLaunch(instance, nullptr), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(CpuGraph, WhatIsNotServedIsNamed) {
  CUgraphNode node = add_kernel(kernel_of("ret;"), 0);
  CUkernelNodeAttrValue cluster{};
  cluster.clusterDim = {2, 1, 1};
  CUgraphNodeParams semaphores{};
  semaphores.type = CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT;
  testing::internal::CaptureStderr();
  EXPECT_EQ(cuGraphKernelNodeSetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &cluster),
            CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(cuGraphAddNode(&node, graph, nullptr, 0, &semaphores), CUDA_ERROR_NOT_SUPPORTED);
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_NE(said.find("no clusters"), std::string::npos);
  EXPECT_NE(said.find("no external semaphores"), std::string::npos);
}

}  // namespace
}  // namespace rgpu::cpu
