#include <gtest/gtest.h>

#include <memory>

#include "client/cli/run/reports/advice.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

using client::Costs;
using client::Why;

class Profile : public testing::Test {
 protected:
  Profile() { costs_->keeps_events = true; }

  void wait(const char* call, Why why, int times = 1, int milliseconds = 1) {
    while (times-- > 0)
      costs_->add(call, why, Costs::Clock::now() - std::chrono::milliseconds(milliseconds), {});
  }

  void load(int kernels) { wait("cuLibraryLoadData", Why::kAnswer, kernels); }
  void synchronize(int times) { wait("cuStreamSynchronize", Why::kDevice, times); }

  std::vector<std::string> lines() const {
    return advice_for(tally_of(*costs_), start_up_of(*costs_), 0);
  }

  testing::AssertionResult says(std::string_view words) const {
    const std::string all = control::joined(lines(), "\n");
    return testing::AssertionResult(all.find(words) != std::string::npos) << all;
  }

  std::unique_ptr<Costs> costs_ = std::make_unique<Costs>();
};

TEST_F(Profile, StartUpOutlastsTheUploadOfWeights) {
  load(1);
  synchronize(300);
  load(40);
  synchronize(1 + 50);
  EXPECT_TRUE(says("Start-up: 342 round trips"));
  EXPECT_TRUE(
      says("Steady state: 50 round trips for 50 waits of the program's own (1.0 for each)"));
}

TEST_F(Profile, ALateKernelDoesNotProlongStartUp) {
  load(40);
  synchronize(1 + 100);
  load(2);
  synchronize(5);
  EXPECT_TRUE(says("Start-up: 41 round trips"));
  EXPECT_TRUE(says("loading code or making contexts: 2 round trips in cuLibraryLoadData"));
}

TEST_F(Profile, QueriesAreNotTheProgramsOwnWaits) {
  load(1);
  synchronize(1 + 20);
  wait("cuEventQuery", Why::kDevice, 50);
  EXPECT_TRUE(says("70 round trips for 20 waits of the program's own (3.5 for each)"));
  EXPECT_TRUE(says("asking how far the device is: 50 round trips in cuEventQuery"));
}

TEST_F(Profile, ComparingIsNamedAmongManyCostlierCauses) {
  load(1);
  synchronize(20);
  for (const Why why : {Why::kAnswer, Why::kFirstTime, Why::kUnsure, Why::kCapture, Why::kFault,
                        Why::kSyncMode, Why::kTurnedOff, Why::kSending, Why::kOutage}) {
    wait("cuCall", why, 1, why == Why::kFirstTime ? 9000 : 1000);
  }
  wait("cuLaunchKernel", Why::kComparing, 3);
  EXPECT_TRUE(says("ms for comparing host memory: 3 comparisons"));
  EXPECT_FALSE(says("userfaultfd"));
  wait("comparison without page tracking", Why::kComparing);
  EXPECT_TRUE(says("Linux 6.7 or later and a seccomp profile that allows userfaultfd"));
  ASSERT_LE(lines().size(), 14);
  EXPECT_NE(lines()[2].find("sizes or settings that were new"), std::string::npos);
}

TEST_F(Profile, ComparingIsNeitherARoundTripNorTimeOnTheLink) {
  wait("cuLaunchKernel", Why::kComparing);
  const Sum total = total_of(tally_of(*costs_));
  EXPECT_EQ(total.count + total.link_ns, 0);
}

}  // namespace
}  // namespace rgpu::cli
