#include "proto/wire/mirrors/changes.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace rgpu {
namespace {

constexpr std::uint64_t kAddress = 5 * kPageBytes + 3;

struct End {
  explicit End(std::size_t size) : memory(size) {}

  // Returns the bytes that travelled.
  std::size_t send_to(End& other) {
    std::size_t sent = 0;
    const SyncedCopy::Send send = [&](Buffer& body) {
      EXPECT_LE(body.size(), kMaxBody);
      sent += body.size();
      other.synced.receive(Reader(body.bytes()), [&](const Change& change, Bytes difference) {
        other.synced.apply(change, difference, &other.memory.at(change.address - kAddress));
      });
    };
    Buffer body;
    synced.compare(kAddress, memory, body, send);
    send(body);
    return sent;
  }

  std::vector<std::byte> memory;
  SyncedCopy synced;
};

TEST(SyncedCopy, ChangesFromBothEndsAreMergedByTheByte) {
  std::mt19937 random(1);
  std::array ends{End(kMaxBody + 77), End(kMaxBody + 77)};
  std::vector<std::byte> expected(ends[0].memory.size());
  for (const unsigned share : {2, 3, 50, 5000}) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const unsigned writer = random() % share;
      if (writer < 2) ends[writer].memory[i] = expected[i] = static_cast<std::byte>(random());
    }
    ends[0].send_to(ends[1]);
    ends[1].send_to(ends[0]);
    ASSERT_TRUE(ends[0].memory == expected && ends[1].memory == expected);
  }
}

TEST(SyncedCopy, OnlyWhatDiffersTravels) {
  End from(3 * kPageBytes);
  End to(3 * kPageBytes);
  EXPECT_EQ(from.send_to(to), 0);
  from.memory[5000] = std::byte{1};
  EXPECT_EQ(from.send_to(to), sizeof(Change) + 1);
  EXPECT_EQ(from.send_to(to) + to.send_to(from), 0);
  from.synced.clear(kAddress + 5000, 1);
  EXPECT_EQ(from.send_to(to), sizeof(Change) + 1);
}

TEST(SyncedCopy, AChangeMayNotCrossAPage) {
  Buffer body;
  body.put(Change{kPageBytes - 1, 2});
  body.put(std::uint16_t{1});
  EXPECT_THROW(SyncedCopy().receive(Reader(body.bytes()), {}), ProtocolError);
}

}  // namespace
}  // namespace rgpu
