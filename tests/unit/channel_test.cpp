// The contract of a Channel. A new link joins with one entry in the list at the end.

#include "proto/link/tcp/channel.hpp"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include "proto/link/tcp/socket.hpp"

namespace rgpu {
namespace {

std::pair<Fd, Fd> connected_sockets() {
  const Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(listener.get(), generic, size) | listen(listener.get(), 1) |
                getsockname(listener.get(), generic, &size),
            0);
  Fd near = tcp::Dial({"127.0.0.1", ntohs(address.sin_port)})
                .finish(std::chrono::steady_clock::now() + std::chrono::seconds(5));
  return {std::move(near), Fd(accept(listener.get(), nullptr, nullptr))};
}

struct Ends {
  std::unique_ptr<Channel> near;
  std::unique_ptr<Channel> far;
};

Ends tcp_ends() {
  auto [near, far] = connected_sockets();
  return {std::make_unique<tcp::Channel>(std::move(near)),
          std::make_unique<tcp::Channel>(std::move(far))};
}

std::vector<std::byte> pattern(std::size_t size) {
  std::vector<std::byte> bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>((i + size) % 251);
  return bytes;
}

class Contract : public testing::TestWithParam<Ends (*)()> {
 protected:
  Ends ends_ = GetParam()();
  Buffer body_;
};

TEST_P(Contract, CarriesFramesOfEverySizeInOrder) {
  const std::array<std::size_t, 6> sizes{0, 1, 16383, 16384, 70001, kMaxBulk};
  auto sender = std::async([&] {
    for (const std::size_t body : sizes) {
      for (const std::size_t bulk : sizes)
        ends_.near->send({FrameType::kCommands, pattern(body), pattern(bulk)});
    }
  });
  std::uint64_t sequence = 0;
  for (const std::size_t body : sizes) {
    for (const std::size_t bulk : sizes) {
      const FrameHeader header = ends_.far->receive(body_);
      std::vector<std::byte> received(header.bulk_size);
      ends_.far->receive_bulk(received);
      EXPECT_EQ(header.sequence, ++sequence);
      EXPECT_TRUE(as_text(body_.bytes()) == as_text(pattern(body)) && received == pattern(bulk));
    }
  }
}

TEST_P(Contract, AcknowledgesAFrameOnlyWhenItsBulkIsIn) {
  std::vector<std::byte> bulk = pattern(10);
  ends_.near->send({FrameType::kCommands, {}, bulk});
  ends_.far->receive(body_);
  ends_.far->send({FrameType::kReply});
  EXPECT_EQ(ends_.near->receive(body_).acknowledged, 0U);
  ends_.far->receive_bulk(bulk);
  ends_.far->send({FrameType::kReply});
  EXPECT_EQ(ends_.near->receive(body_).acknowledged, 1U);
}

TEST_P(Contract, SendsQueuedFramesFirst) {
  int value = 1;
  ends_.near->queue({FrameType::kDelivery, bytes_of(value)});
  value = 2;
  ends_.near->send({FrameType::kReply, bytes_of(value)});
  for (const int expected : {1, 2}) {
    ends_.far->receive(body_);
    EXPECT_EQ(Reader(body_.bytes()).get<int>(), expected);
  }
}

TEST_P(Contract, ShuttingDownWakesBothEnds) {
  auto receiver = std::async([&] { ends_.near->receive(body_); });
  ends_.near->shut_down();
  EXPECT_THROW(receiver.get(), LinkError);
  EXPECT_THROW(ends_.far->receive(body_), LinkError);
  EXPECT_THROW(ends_.near->send({FrameType::kPing}), LinkError);
}

TEST_P(Contract, AGoodbyeGivesItsReasonAsOneLine) {
  ends_.near->send({FrameType::kGoodbye, bytes_at("no\n\x1b[2J", 7)});
  try {
    ends_.far->receive(body_);
    FAIL();
  } catch (const Goodbye& goodbye) {
    EXPECT_STREQ(goodbye.what(), "no??[2J");
  }
}

INSTANTIATE_TEST_SUITE_P(Links, Contract, testing::Values(tcp_ends),
                         [](const auto&) { return "tcp"; });

TEST(TcpChannel, RejectsBadHeaders) {
  constexpr FrameType kType = FrameType::kCommands;
  for (const FrameHeader& header :
       {FrameHeader{.version = 2, .type = kType, .sequence = 1},
        FrameHeader{.type = kType, .body_size = kMaxBody + 1, .sequence = 1},
        FrameHeader{.type = kType, .bulk_size = kMaxBulk + 1, .sequence = 1},
        FrameHeader{.type = kType, .sequence = 2},
        FrameHeader{.type = kType, .sequence = 1, .acknowledged = 1}}) {
    auto [near, far] = connected_sockets();
    tcp::send_all(near, {bytes_of(header)});
    Buffer body;
    EXPECT_THROW(tcp::Channel(std::move(far)).receive(body), ProtocolError);
  }
}

}  // namespace
}  // namespace rgpu
