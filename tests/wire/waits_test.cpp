// Waits that need no round trip: for what is idle, for events, and in small blocking uploads.

#include <thread>

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

class Waits : public WireTest {
 protected:
  std::int64_t trips_of(const std::function<CUresult()>& call, CUresult expected = CUDA_SUCCESS) {
    return cost_of([&] { EXPECT_EQ(call(), expected); }).round_trips;
  }
  std::int64_t trips_of_wait(CUstream stream) {
    return trips_of([&] { return cuStreamSynchronize(stream); });
  }
  std::int64_t trips_of_upload(unsigned value) {
    return trips_of([&] { return cuMemcpyHtoD(word, &value, sizeof value); });
  }

  // The device now stops before each flag, until write_flags().
  void withhold_flags() {
    driver.on(cuStreamWriteValue32_v2,
              [this](CUstream, CUdeviceptr to, cuuint32_t value, unsigned) {
                flags.emplace_back(to, value);
                return CUDA_SUCCESS;
              });
    driver.on(cuEventQuery, [](CUevent) { return CUDA_ERROR_NOT_READY; });
  }
  void write_flags() {
    flush();
    for (const auto& [to, value] : flags)
      std::atomic_ref(*reinterpret_cast<cuuint32_t*>(to)).store(value);
  }

  // Recorded by a program that has been seen to poll.
  CUevent watched_event() {
    withhold_flags();
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    EXPECT_OK(cuEventRecord(event, nullptr));
    EXPECT_EQ(trips_of([&] { return cuEventQuery(event); }, CUDA_ERROR_NOT_READY), 1);
    EXPECT_OK(cuEventRecord(event, nullptr));
    return event;
  }

  // The device's clock goes on by `step` milliseconds at each record.
  std::vector<CUevent> timed_events(std::size_t count, double step) {
    driver.on(cuEventRecord, [this, step](CUevent event, CUstream) {
      times[event] = clock += step;
      return CUDA_SUCCESS;
    });
    driver.on(cuEventElapsedTime_v2, [this](float* milliseconds, CUevent from, CUevent to) {
      *milliseconds = static_cast<float>(times.at(to) - times.at(from));
      return CUDA_SUCCESS;
    });
    std::vector<CUevent> events(count);
    for (CUevent& event : events) EXPECT_OK(cuEventRecord(event = new_event(), nullptr));
    flush();
    return events;
  }
  static float elapsed(CUevent from, CUevent to) {
    float milliseconds = 0;
    EXPECT_OK(cuEventElapsedTime(&milliseconds, from, to));
    return milliseconds;
  }

  std::vector<std::pair<CUdeviceptr, cuuint32_t>> flags;
  std::map<CUevent, double> times;
  double clock = 0;
};

TEST_F(Waits, AnIdleStreamOrContextIsNotWaitedFor) {
  start();
  CUstream stream = new_stream();
  EXPECT_EQ(trips_of_wait(stream), 1);
  EXPECT_EQ(trips_of_wait(stream), 0);
  EXPECT_EQ(trips_of([&] { return cuStreamQuery(stream); }), 0);
  EXPECT_EQ(trips_of(cuCtxSynchronize), 1);
  EXPECT_EQ(trips_of(cuCtxSynchronize), 0);
  EXPECT_EQ(trips_of_wait(nullptr), 0);
  EXPECT_OK(launch(stream, 1));
  EXPECT_EQ(trips_of_wait(stream), 1);
}

TEST_F(Waits, ADownloadToPageableMemoryLeavesItsStreamIdle) {
  start();
  unsigned value = 0;
  EXPECT_EQ(trips_of([&] { return cuMemcpyDtoHAsync(&value, word, sizeof value, nullptr); }), 1);
  EXPECT_EQ(trips_of_wait(nullptr), 0);
}

TEST_F(Waits, AnIdleStreamHidesNoFailureInAnother) {
  start();
  CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
  EXPECT_OK(cuCtxSynchronize());
  driver.fail(cuMemsetD8Async, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemsetD8Async(word, 0, 4, other));
  EXPECT_EQ(cuStreamSynchronize(nullptr), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(said().size(), 1);
}

TEST_F(Waits, WorkThatPassesAWaitEndsItsIdleness) {
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  driver.hold(cuStreamSynchronize);
  std::jthread waiter = in_thread([&] { EXPECT_OK(cuStreamSynchronize(stream)); });
  driver.await_held(cuStreamSynchronize);
  EXPECT_OK(cuMemsetD8Async(word, 0, 4, stream));
  driver.release(cuStreamSynchronize);
  waiter.join();
  EXPECT_EQ(trips_of_wait(stream), 1);
}

TEST_F(Waits, ALoopOfQueriesEndsWithoutARoundTrip) {
  start();
  CUevent event = watched_event();
  const auto ask = [&] {
    return trips_of([&] { return cuEventQuery(event); }, CUDA_ERROR_NOT_READY);
  };
  EXPECT_EQ(std::min({ask(), ask(), ask()}), 0);  // after a long silence the driver is asked
  write_flags();
  while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) std::this_thread::yield();
  EXPECT_EQ(trips_of([&] { return cuEventQuery(event); }), 0);
}

TEST_F(Waits, AReplyBringsTheCompletionsBeforeIt) {
  start();
  CUevent event = watched_event();
  write_flags();
  EXPECT_OK(cuStreamSynchronize(new_stream(CU_STREAM_NON_BLOCKING)));
  EXPECT_EQ(trips_of([&] { return cuEventQuery(event); }), 0);
}

TEST_F(Waits, TheCompletionOfAnEarlierRecordDoesNotCount) {
  start();
  CUevent event = watched_event();
  write_flags();
  EXPECT_OK(cuEventRecord(event, nullptr));
  flush();
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
}

TEST_F(Waits, ALoopOfQueriesHearsOfAFault) {
  start();
  CUevent event = watched_event();
  driver.fail(cuEventQuery, CUDA_ERROR_ILLEGAL_ADDRESS);
  CUresult result = CUDA_ERROR_NOT_READY;
  while (result == CUDA_ERROR_NOT_READY) result = cuEventQuery(event);
  EXPECT_EQ(result, CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Waits, ADeferredFreeStillShowsEarlierEventsToBeDone) {
  start();
  const CUdeviceptr block = new_memory(64);
  CUevent event = watched_event();
  driver.on(cuEventQuery, [](CUevent) { return CUDA_SUCCESS; });
  EXPECT_EQ(trips_of([&] { return cuMemFree(block); }), 0);
  EXPECT_OK(cuEventQuery(event));
}

TEST_F(Waits, ElapsedTimesComeWithTheWait) {
  start();
  const std::vector<CUevent> events = timed_events(11, 0.25);
  EXPECT_EQ(cost_of([&] {
              EXPECT_OK(cuCtxSynchronize());
              for (std::size_t at = 1; at < events.size(); ++at)
                EXPECT_EQ(elapsed(events[at - 1], events[at]), 0.25F);
              EXPECT_EQ(elapsed(events[10], events[2]), -2);
            }).round_trips,
            1);
}

TEST_F(Waits, ElapsedTimesSpanWaitsButNoNewRecord) {
  start();
  const std::vector<CUevent> early = timed_events(2, 1);
  EXPECT_OK(cuCtxSynchronize());
  const std::vector<CUevent> late = timed_events(1, 1);
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(cost_of([&] { EXPECT_EQ(elapsed(early[0], late[0]), 2); }).round_trips, 0);
  EXPECT_OK(cuEventRecord(early[0], nullptr));
  EXPECT_EQ(elapsed(early[0], late[0]), -1);
}

TEST_F(Waits, ElapsedTimesAreExactAfterHours) {
  start();
  CUevent first = timed_events(1, 1)[0];
  timed_events(1, 3.6e6 + 0.013);
  const std::vector<CUevent> events = timed_events(3, 0.007);
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(cost_of([&] { EXPECT_NEAR(elapsed(events[0], events[2]), 0.014, 1e-5); }).round_trips,
            0);
  EXPECT_EQ(cost_of([&] { EXPECT_EQ(elapsed(first, events[2]), 3600000.034F); }).round_trips, 1);
}

TEST_F(Waits, ASmallBlockingUploadLeavesItsWaitToTheWorker) {
  start();
  EXPECT_OK(cuCtxSynchronize());
  driver.forget_calls();
  EXPECT_EQ(trips_of_upload(1) + trips_of_upload(2), 0);
  flush();
  EXPECT_EQ(driver.calls(cuStreamSynchronize).size(), 2);
  EXPECT_EQ(read_word(word), 2);

  const std::vector<char> large((64 << 10) + 1);
  const CUdeviceptr room = new_memory(large.size());
  EXPECT_EQ(trips_of([&] { return cuMemcpyHtoD(room, large.data(), large.size()); }), 1);
  EXPECT_EQ(cuMemcpyHtoD(word, large.data(), 8), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Waits, ABlockingUploadWaitsBehindWorkThatAnotherThreadMayRelease) {
  start();
  EXPECT_OK(launch(nullptr, 1));
  EXPECT_EQ(trips_of_upload(1), 0);
  in_thread([] { new_event(); }).join();
  EXPECT_OK(launch(nullptr, 1));
  EXPECT_EQ(trips_of_upload(2), 1);
}

TEST_F(Waits, ABlockingUploadWaitsBehindAKernelThatMayPrint) {
  start();
  CUmodule printing = nullptr;
  EXPECT_OK(cuModuleLoadData(&printing, ".version 8.0\n.extern .func vprintf();\n"));
  EXPECT_OK(launch(nullptr, 1));
  EXPECT_EQ(trips_of_upload(1), 1);
}

TEST_F(Waits, NoThreadPassesADeferredBlockingUpload) {
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  driver.hold(cuStreamSynchronize);
  EXPECT_EQ(trips_of_upload(1), 0);
  std::jthread other = in_thread([&] { EXPECT_OK(cuStreamQuery(stream)); });
  driver.await_held(cuStreamSynchronize);
  std::this_thread::sleep_for(std::chrono::milliseconds(250));
  EXPECT_TRUE(driver.calls(cuStreamQuery).empty());
  driver.release(cuStreamSynchronize);
}

TEST_F(Waits, EachHasASwitch) {
  setenv("RGPU_NO_SHORTCUT", "idle,event,upload", 1);
  start();
  const std::vector<CUevent> events = timed_events(2, 1);
  EXPECT_EQ(trips_of(cuCtxSynchronize) + trips_of(cuCtxSynchronize), 2);
  EXPECT_EQ(cost_of([&] { elapsed(events[0], events[1]); }).round_trips, 1);
  EXPECT_EQ(trips_of_upload(1), 1);
  CUevent event = watched_event();
  EXPECT_EQ(trips_of([&] { return cuEventQuery(event); }, CUDA_ERROR_NOT_READY), 1);
}

}  // namespace rgpu::test
