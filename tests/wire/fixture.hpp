//   TEST_F(Calls, AMemsetIsDeferred) {
//     start();
//     EXPECT_EQ(cost_of([&] { EXPECT_OK(cuMemsetD8Async(word, 7, 4, nullptr)); }).round_trips, 0);
//     flush();
//     EXPECT_EQ(driver.calls(cuMemsetD8Async).at(0)["uc"], 7);
//   }
//
// The shim and a worker in one process, on a mock driver that can fail or hold any call: see
// mock_driver.hpp. A test calls the shim as a program does, in a session of its own. Deferred calls
// leave only with a call that waits, in a full batch, or at flush().
//
// What needs two address spaces, such as mapped and managed memory, is tested in tests/e2e. So are
// shares, and lines that a process says only once.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <memory>

#include "tests/wire/mock_driver.hpp"

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

namespace rgpu::test {

class InProcessServer;

using Names = std::vector<std::string>;

// The figures of --stats.
struct Cost {
  std::int64_t calls = 0;
  std::int64_t round_trips = 0;
  std::int64_t bytes_sent = 0;
  std::int64_t bytes_received = 0;
};

class WireTest : public testing::Test {
 protected:
  // Clears the environment of rgpu's and CUDA's variables. A test may set them before start().
  WireTest();
  ~WireTest() override;

  // Calls cuInit and sets the members below. The driver then forgets the calls so far.
  void start();

  // In place of start(), for a test that calls cuInit itself.
  void give_lease();

  // Returns when the driver has run the deferred calls of all threads. cost_of() leaves it out, but
  // for its bytes.
  void flush();

  Cost cost_of(const std::function<void()>& work);

  // The shim's lines on stderr since the last time. The test fails if it leaves any unread.
  static std::vector<std::string> said();

  // Runs in a new thread of the program, in `context`.
  std::jthread in_thread(std::function<void()> work) const;

  // These expect success.
  static CUstream new_stream(unsigned flags = 0);
  static CUevent new_event(unsigned flags = 0);
  static CUdeviceptr new_memory(std::size_t size);
  static unsigned read_word(CUdeviceptr address);

  // Of `kernel`, with `word` and the value.
  CUresult launch(CUstream stream, unsigned value);

  MockDriver driver;

  // For start().
  std::string link = "tcp";  // or shm
  bool reserves_share = false;

  CUcontext context = nullptr;  // the primary one, and current
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr word = 0;  // four bytes of device memory

 private:
  std::unique_ptr<InProcessServer> server_;
  std::atomic<std::int64_t> flushes_ = 0;
};

// For TEST_P, on a link by its name. With "_sync" behind that, RGPU_SYNC is set.
class WireTestInMode : public WireTest, public testing::WithParamInterface<std::string> {
 public:
  static std::string name_of(const testing::TestParamInfo<std::string>& mode) { return mode.param; }

 protected:
  WireTestInMode();
};

#define RUN_IN_MODES(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), WireTestInMode::name_of)

}  // namespace rgpu::test
