// The contract of a link: frames.

#include <future>

#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"
#include "tests/link/links.hpp"

namespace rgpu::testing {
namespace {

class Frames : public OnEachLink {
 protected:
  Channel& near() { return *ends_->client.commands; }
  Channel& far() { return *ends_->worker.commands; }
};

void send_numbers(Channel* channel, int count) {
  for (int number = 0; number < count; ++number)
    channel->send({FrameType::kPing, bytes_of(number)});
}

bool receive_numbers(Channel* channel, int count) {
  Buffer body;
  for (int number = 0; number < count; ++number) {
    channel->receive(body);
    if (Reader(body.bytes()).get<int>() != number) return false;
  }
  return true;
}

TEST_P(Frames, CarriesFramesOfEverySizeInOrder) {
  const std::array<std::size_t, 6> sizes{0, 1, 16383, 16384, 70001, kMaxBulk};
  std::uint64_t sequence = near().sent();
  auto sender = std::async([&] {
    for (const std::size_t body : sizes) {
      for (const std::size_t bulk : sizes)
        near().send({FrameType::kCommands, pattern(body), pattern(bulk)});
    }
  });
  for (const std::size_t body : sizes) {
    for (const std::size_t bulk : sizes) {
      const FrameHeader header = far().receive(body_);
      std::vector<std::byte> received(header.bulk_size);
      far().receive_bulk(received);
      EXPECT_EQ(header.sequence, ++sequence);
      EXPECT_TRUE(as_text(body_.bytes()) == as_text(pattern(body)) && received == pattern(bulk));
    }
  }
}

TEST_P(Frames, AcknowledgesAFrameOnlyWhenItsBulkIsIn) {
  std::vector<std::byte> bulk = pattern(10);
  near().send({FrameType::kCommands, {}, bulk});
  far().receive(body_);
  far().send({FrameType::kReply});
  EXPECT_EQ(near().receive(body_).acknowledged, near().sent() - 1);
  far().receive_bulk(bulk);
  far().send({FrameType::kReply});
  EXPECT_EQ(near().receive(body_).acknowledged, near().sent());
}

TEST_P(Frames, SendsQueuedFramesFirst) {
  int value = 1;
  near().queue({FrameType::kDelivery, bytes_of(value)});
  value = 2;
  near().send({FrameType::kReply, bytes_of(value)});
  for (const int expected : {1, 2}) {
    far().receive(body_);
    EXPECT_EQ(Reader(body_.bytes()).get<int>(), expected);
  }
}

TEST_P(Frames, ShuttingDownWakesBothEnds) {
  auto receiver = std::async([&] { near().receive(body_); });
  near().shut_down();
  EXPECT_THROW(receiver.get(), LinkError);
  EXPECT_THROW(far().receive(body_), LinkError);
  EXPECT_THROW(near().send({FrameType::kPing}), LinkError);
}

// Shared memory does not break, so there every end is an orderly one.
TEST_P(Frames, AResetIsNotTakenForAnOrderlyClose) {
  const std::unique_ptr<ByteStream> stream = near().release();
  stream->reset();
  stream->shut_down();
  try {
    far().receive(body_);
    FAIL();
  } catch (const LinkError& error) {
    EXPECT_EQ(error.what() == std::string_view(kConnectionClosed),
              std::string_view(GetParam().name) == "shm");
  }
}

TEST_P(Frames, AGoodbyeGivesItsReasonAsOneLine) {
  near().send({FrameType::kGoodbye, bytes_at("no\n\x1b[2J", 7)});
  try {
    far().receive(body_);
    FAIL();
  } catch (const Goodbye& goodbye) {
    EXPECT_STREQ(goodbye.what(), "no??[2J");
  }
}

TEST_P(Frames, AGoodbyeOutlivesItsSender) {
  far().send({FrameType::kGoodbye, bytes_at("bye", 3)});
  far().shut_down();
  EXPECT_THROW(near().receive(body_), Goodbye);
}

TEST_P(Frames, ManyFramesGoEachWayOnEachChannelAtOnce) {
  constexpr int kCount = 500;
  std::vector<std::future<void>> senders;
  std::vector<std::future<bool>> receivers;
  for (Channel* channel : {&near(), &far(), ends_->client.side.get(), ends_->worker.side.get()}) {
    senders.push_back(std::async(std::launch::async, send_numbers, channel, kCount));
    receivers.push_back(std::async(std::launch::async, receive_numbers, channel, kCount));
  }
  for (auto& receiver : receivers) EXPECT_TRUE(receiver.get());
}

TEST_P(Frames, ASenderNeedsNoReaderAtItsOwnEndToGetCredit) {
  auto receiver = std::async(std::launch::async, receive_numbers, &far(), 500);
  send_numbers(&near(), 500);
  EXPECT_TRUE(receiver.get());
}

TEST_P(Frames, AFullChannelHoldsItsSenderAndNotTheOtherChannel) {
  const std::vector<std::byte> bulk = pattern(kMaxBulk);
  std::atomic<int> sent = 0;
  auto sender = std::async(std::launch::async, [&] {
    for (; sent < 200; ++sent) near().send({FrameType::kCommands, {}, bulk});
  });
  EXPECT_EQ(sender.wait_for(std::chrono::milliseconds(500)), std::future_status::timeout);
  send_numbers(ends_->client.side.get(), 3);
  EXPECT_TRUE(receive_numbers(ends_->worker.side.get(), 3));
  EXPECT_LT(sent, 100);
  near().shut_down();
  EXPECT_THROW(sender.get(), LinkError);
}

TEST_P(Frames, TheClientLearnsWhatBothEndsHaveCopied) {
  CopyCount at_client = 0;
  CopyCount at_worker = 0;
  near().count_copies(at_client);
  far().report_copies(at_worker);
  std::vector<std::byte> bulk = pattern(1000);
  near().send({FrameType::kCommands, bulk, bulk});
  far().receive(body_);
  far().receive_bulk(bulk);
  at_worker += 5;
  far().send({FrameType::kReply});
  near().receive(body_);
  EXPECT_EQ(at_client, 2005U);
  EXPECT_EQ(at_worker, 0U);
}

INSTANTIATE_TEST_SUITE_P(Contract, Frames, ::testing::ValuesIn(all_links()), OnEachLink::name);

TEST(Channel, RejectsBadHeaders) {
  constexpr FrameType kType = FrameType::kCommands;
  for (const FrameHeader& header :
       {FrameHeader{.format = 2, .type = kType, .sequence = 1},
        FrameHeader{.type = kType, .body_size = kMaxBody + 1, .sequence = 1},
        FrameHeader{.type = kType, .bulk_size = kMaxBulk + 1, .sequence = 1},
        FrameHeader{.type = kType, .sequence = 2},
        FrameHeader{.type = kType, .sequence = 1, .acknowledged = 1}}) {
    auto [near, far] = connected_tcp_sockets();
    tcp::send_all(near, {bytes_of(header)});
    Buffer body;
    EXPECT_THROW(tcp::channel_on(std::move(far))->receive(body), ProtocolError);
  }
}

}  // namespace
}  // namespace rgpu::testing
