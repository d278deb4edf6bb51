#include "proto/link/resumption.hpp"

#include <gtest/gtest.h>

#include <future>

#include "proto/base/text.hpp"
#include "proto/link/tcp/stream.hpp"
#include "tests/link/links.hpp"

namespace rgpu::testing {
namespace {

std::pair<Channels, Channels> new_link() {
  auto commands = connected_tcp_sockets();
  auto side = connected_tcp_sockets();
  return {
      Channels{tcp::channel_on(std::move(commands.first)), tcp::channel_on(std::move(side.first))},
      Channels{tcp::channel_on(std::move(commands.second)),
               tcp::channel_on(std::move(side.second))}};
}

class Resuming : public ::testing::Test {
 protected:
  void change_link(std::uint64_t error = 0) {
    const Positions near_has = near_.detach();
    Positions far_has = far_.detach();
    far_has.commands += error;
    auto [near, far] = new_link();
    near_.attach(std::move(near), far_has);
    far_.attach(std::move(far), near_has);
    near_.replay();
  }

  std::string receive() {
    Buffer body;
    const FrameHeader header = ends_.second.commands->receive(body);
    ends_.second.commands->receive_bulk(body.extend(header.bulk_size));
    return std::string(as_text(body.bytes()));
  }

  std::pair<Channels, Channels> ends_ = new_link();
  Channel& sender_ = *ends_.first.commands;
  Resumption near_{*ends_.first.commands, *ends_.first.side};
  Resumption far_{*ends_.second.commands, *ends_.second.side};
};

TEST_F(Resuming, WhatWasNotReadComesAgainAndWhatWasDoesNot) {
  std::string bulk = "bulk";
  sender_.send({FrameType::kCommands, bytes_at("one", 3)});
  sender_.send({FrameType::kCommands, bytes_at("two", 3), bytes_at(bulk.data(), 4)});
  bulk = "lost";
  EXPECT_EQ(receive(), "one");
  change_link();
  EXPECT_EQ(receive(), "twobulk");
}

TEST_F(Resuming, AStableBufferIsHeldUntilItsFrameIsAcknowledged) {
  int releases = 0;
  sender_.send({FrameType::kCommands, {}, bytes_at("bulk", 4)},
               StableBuffer(&releases, Redeem{[](void* count) { ++*static_cast<int*>(count); }}));
  change_link();
  EXPECT_EQ(receive(), "bulk");
  sender_.send({FrameType::kCommands});
  EXPECT_EQ(releases, 0);
  sender_.acknowledge(1);
  sender_.send({FrameType::kCommands});
  EXPECT_EQ(releases, 1);
}

TEST_F(Resuming, APeerCannotAskForWhatIsNotKept) {
  sender_.send({FrameType::kCommands});
  EXPECT_THROW(sender_.acknowledge(2), ProtocolError);
  EXPECT_THROW(change_link(1000), ProtocolError);
}

TEST_F(Resuming, ReadersWaitThroughABreakUntilTheEnd) {
  auto reader = std::async(std::launch::async, [this] { return receive(); });
  near_.note_break("a test");
  EXPECT_EQ(far_.await_break().cause, errno_text(ECONNRESET));
  EXPECT_EQ(reader.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  ends_.second.commands->shut_down();
  EXPECT_THROW(reader.get(), LinkError);
}

}  // namespace
}  // namespace rgpu::testing
