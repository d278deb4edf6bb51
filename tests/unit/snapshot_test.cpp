#include "proto/wire/mirrors/snapshot.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "client/memory/mirroring/written_pages.hpp"

namespace rgpu {
namespace {

class Snapshots : public testing::Test {
 protected:
  static constexpr std::uint64_t kBase = 16 * kPageBytes;
  static constexpr std::size_t kWords = 400'000;  // more than a frame

  // Returns the first word of each change, in the order that they are stored.
  std::vector<std::size_t> exchange() {
    std::vector<std::size_t> order;
    const SyncedCopy::Send send = [&](Buffer& body) {
      EXPECT_LE(body.size(), kMaxBody);
      reader_copy.receive(Reader(body.bytes()), [&](const Change& change, Bytes difference) {
        order.push_back((change.address - kBase) / 4);
        reader_copy.apply(change, difference,
                          reinterpret_cast<std::byte*>(read.data()) + (change.address - kBase));
      });
    };
    const Snapshot::Part part{kBase, std::as_bytes(std::span(written))};
    Buffer body;
    Snapshot(writer_copy, {&part, 1}, select).put(body, send);
    send(body);
    return order;
  }

  // How many words were stored after this one.
  static std::size_t after(const std::vector<std::size_t>& order, std::size_t word) {
    return std::find(order.rbegin(), order.rend(), word) - order.rbegin();
  }

  std::vector<std::uint32_t> written = std::vector<std::uint32_t>(kWords);
  std::vector<std::uint32_t> read = written;
  SyncedCopy writer_copy;
  SyncedCopy reader_copy;
  Snapshot::Select select;
};

TEST_F(Snapshots, AFlagIsInTheLastBurstWhereverItLies) {
  constexpr std::size_t kFirst = 1000;
  constexpr std::size_t kEnd = kWords - 1000;
  std::uint32_t value = 0;
  for (const std::size_t flag : {std::size_t{0}, kFirst - 2, kEnd, kWords - 2}) {
    for (const std::size_t step : {1, 100}) {
      value += 0x01010101;
      for (std::size_t i = kFirst; i < kEnd; i += step) written[i] = value;
      written[flag] = value;
      EXPECT_LE(after(exchange(), flag), 2) << flag << " " << step;
      EXPECT_EQ(read, written);
    }
  }
}

TEST_F(Snapshots, AKnownFlagIsLastEvenInsideItsData) {
  writer_copy.add_flag(kBase + 20'000);
  std::ranges::fill(written, 0x01010101);
  EXPECT_EQ(after(exchange(), 5000), 0);
  EXPECT_EQ(read, written);
}

// The counter lies above its data, so a single pass would find it ahead.
TEST_F(Snapshots, ACounterNeverPassesTheDataOfAWriterThatDoesNotPause) {
  constexpr std::uint32_t kItems = kWords - 100;
  std::jthread writer([this] {
    for (std::uint32_t i = 0; i < kItems; ++i) {
      std::atomic_ref(written[i]).store(1, std::memory_order_relaxed);
      std::atomic_ref(written.back()).store(i + 1);
    }
  });
  while (read.back() != kItems) {
    exchange();
    ASSERT_EQ(std::count(read.begin(), read.begin() + read.back(), 0), 0);
  }
}

// Each item has a page of its own, which no earlier pass has listed.
TEST_F(Snapshots, ACounterBelowItsDataIsReadFirstAmongWrittenPages) {
  constexpr std::uint32_t kStride = kPageBytes / 4;
  constexpr std::uint32_t kItems = kWords / kStride - 2;
  const Bytes memory = std::as_bytes(std::span(written));
  client::PageTracker tracker;
  client::WrittenPages pages(tracker, memory);
  if (!pages.are_tracked())
    GTEST_SKIP() << "this kernel or seccomp profile cannot list written pages";
  std::uint32_t items = 0;
  const auto write_item = [&] {
    if (items == kItems) return;
    written[std::size_t{++items} * kStride] = 1;
    written.front() = items;
  };
  select = [&](std::size_t, bool is_first_pass, const Snapshot::Read& read_piece) {
    const auto read_after_a_write = [&](Bytes piece) {
      if (piece.data() == memory.data()) write_item();
      read_piece(piece);
    };
    pages.list(memory, is_first_pass, read_after_a_write);
  };
  for (std::uint32_t exchanges = 0; read != written || items != kItems; ++exchanges) {
    ASSERT_LT(exchanges, kItems);
    exchange();
    for (std::size_t item = 1; item <= read.front(); ++item)
      ASSERT_EQ(read[item * kStride], 1) << item;
  }
}

}  // namespace
}  // namespace rgpu
