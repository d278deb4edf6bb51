#include "server/worker/dispatch/footprint.hpp"

#include <gtest/gtest.h>

namespace rgpu::worker {
namespace {

TEST(Footprint, HoldsBackOnlyWhatSharesAKeyOrAwaitsAGroup) {
  Footprint footprint;
  footprint.add({.joins = kGroupAll | kGroupBlockingStreams, .keys = {7, 0}}, 10);
  footprint.add({.keys = {8, 9}}, 11);
  EXPECT_EQ(footprint.blocker_of({.keys = {5, 7}}), 10U);
  EXPECT_EQ(footprint.blocker_of({.keys = {7, 9}}), 11U);
  EXPECT_EQ(footprint.blocker_of({.awaits = kGroupBlockingStreams}), 10U);
  EXPECT_EQ(footprint.blocker_of({.awaits = kGroupAll}), 11U);
  EXPECT_EQ(footprint.blocker_of({.awaits = kGroupMemory, .keys = {5, 0}}), 0U);
}

TEST(Footprint, LetsGoAsCommandsFinish) {
  const CommandHeader header{.keys = {7, 0}};
  Footprint footprint;
  footprint.add(header, 1);
  footprint.add(header, 2);
  footprint.finish(header, 1);
  EXPECT_EQ(footprint.blocker_of(header), 2U);
  footprint.finish(header, 2);
  EXPECT_EQ(footprint.blocker_of({.awaits = kGroupAll, .keys = {7, 0}}), 0U);
}

TEST(Footprint, AWaitingCommandHoldsBackNothing) {
  Footprint footprint;
  footprint.add({.waits = 1, .keys = {7, 0}}, 1);
  EXPECT_EQ(footprint.blocker_of({.awaits = kGroupAll, .keys = {7, 0}}), 0U);
}

}  // namespace
}  // namespace rgpu::worker
