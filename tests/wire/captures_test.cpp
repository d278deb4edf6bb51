// What a stream capture costs, and which of its calls still get the driver's own error.

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

class Captures : public WireTest {
 protected:
  void begin() {
    stream = new_stream();
    EXPECT_OK(launch(stream, 0));
    EXPECT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  }

  static cuuint64_t id_of_capture(CUstream in) {
    CUstreamCaptureStatus status{};
    cuuint64_t id = 0;
    EXPECT_OK(cuStreamGetCaptureInfo(in, &status, &id, nullptr, nullptr, nullptr, nullptr));
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? id : 0;
  }

  std::int64_t trips_of_capture() {
    return cost_of([&] {
             EXPECT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
             CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
             EXPECT_OK(cuThreadExchangeStreamCaptureMode(&mode));
             EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
             EXPECT_OK(cuThreadExchangeStreamCaptureMode(&mode));
             id_of_capture(stream);
             EXPECT_OK(launch(stream, 1));
             EXPECT_OK(cuStreamEndCapture(stream, &graph));
             EXPECT_OK(cuGraphDestroy(graph));
           })
        .round_trips;
  }

  CUstream stream = nullptr;
  CUgraph graph = nullptr;
};

TEST_F(Captures, CostNoRoundTrip) {
  start();
  begin();
  const cuuint64_t first = id_of_capture(stream);
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  EXPECT_EQ(id_of_capture(stream), 0);
  EXPECT_EQ(trips_of_capture(), 0);
  flush();
  EXPECT_EQ(driver.calls(cuStreamEndCapture).size(), 2);
  begin();
  EXPECT_GT(id_of_capture(stream), first);
}

TEST_F(Captures, AStreamJoinsWithoutARoundTripButTheEndWaits) {
  start();
  CUstream side = new_stream();
  CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
  begin();
  EXPECT_EQ(cost_of([&] {
              EXPECT_OK(cuEventRecord(event, stream));
              EXPECT_OK(cuStreamWaitEvent(side, event, 0));
              EXPECT_EQ(id_of_capture(side), id_of_capture(stream));
            }).round_trips,
            0);
  driver.fail(cuStreamEndCapture, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

TEST_F(Captures, AfterAFailureTheDriverIsAsked) {
  start();
  begin();
  driver.fail(cuStreamSynchronize, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cost_of([&] { id_of_capture(stream); }).round_trips, 1);
  driver.fail(cuStreamEndCapture, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Captures, AnotherThreadCannotEndOne) {
  start();
  begin();
  driver.fail(cuStreamEndCapture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  in_thread([&] {
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  }).join();
}

TEST_F(Captures, TheCountOfNodesBringsTheInstantiationThatUsuallyFollows) {
  start();
  driver.on(cuGraphGetNodes, [](CUgraph, CUgraphNode*, std::size_t* count) {
    *count = 3;
    return CUDA_SUCCESS;
  });
  const auto trips_with = [&](unsigned flags) {
    begin();
    return cost_of([&] {
             std::size_t count = 0;
             CUgraphExec exec = nullptr;
             EXPECT_OK(cuStreamEndCapture(stream, &graph));
             EXPECT_OK(cuGraphGetNodes(graph, nullptr, &count));
             EXPECT_EQ(count, 3);
             EXPECT_OK(cuGraphInstantiateWithFlags(&exec, graph, flags));
           })
        .round_trips;
  };
  EXPECT_EQ(trips_with(1), 2);
  EXPECT_EQ(trips_with(1), 1);
  EXPECT_EQ(trips_with(8), 2);
  EXPECT_EQ(driver.calls(cuGraphInstantiateWithFlags).back()["flags"], 8);
  EXPECT_EQ(driver.calls(cuGraphExecDestroy).size(), 1);
}

TEST_F(Captures, HaveASwitch) {
  setenv("RGPU_NO_SHORTCUT", "capture", 1);
  start();
  begin();
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  EXPECT_EQ(trips_of_capture(), 6);
}

}  // namespace rgpu::test
