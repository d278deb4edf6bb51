#include "proto/wire/command_packer.hpp"

#include <gtest/gtest.h>

#include <random>

namespace rgpu {
namespace {

void add_command(Buffer& batch, const std::string& arguments, std::uint8_t hints = 0) {
  batch.put(
      CommandHeader{.size = static_cast<std::uint32_t>(sizeof(CommandHeader) + arguments.size()),
                    .hints = hints});
  batch.append(bytes_at(arguments.data(), arguments.size()));
}

class CommandPacking : public testing::Test {
 protected:
  // Checks that it arrives as it was.
  std::size_t packed_size(const Buffer& batch) {
    Buffer packed;
    Buffer unpacked;
    sender.pack(batch.bytes(), packed);
    receiver.unpack(packed.bytes(), unpacked);
    EXPECT_EQ(as_text(unpacked.bytes()), as_text(batch.bytes()));
    return packed.size();
  }

  CommandPacker sender;
  CommandPacker receiver;
};

TEST_F(CommandPacking, RandomBatchesArriveWhole) {
  std::mt19937 random(1);
  for (int batches = 0; batches < 300; ++batches) {
    Buffer batch;
    for (int commands = 0; commands < 20; ++commands) {
      std::string arguments(random() % 8 == 0 ? random() % 9000 : random() % 200, 'a');
      for (unsigned left = arguments.empty() ? 0 : random() % 40; left != 0; --left)
        arguments[random() % arguments.size()] = static_cast<char>(random());
      add_command(batch, arguments, random() % 8 == 0 ? kHasPayload : 0);
    }
    packed_size(batch);
  }
}

TEST_F(CommandPacking, OnlyWhatHasChangedTravels) {
  Buffer batch;
  add_command(batch, std::string(4000, 'a'));
  packed_size(batch);
  batch.data()[1000] = std::byte{'b'};
  EXPECT_LT(packed_size(batch), 150);
}

TEST_F(CommandPacking, ALengthSaysNothingOfCopiedBytes) {
  Buffer batch;
  add_command(batch, std::string(4000, 'a'), kHasPayload);
  EXPECT_EQ(packed_size(batch), packed_size(batch));
}

TEST_F(CommandPacking, AMalformedBatchIsRefused) {
  const auto unpack = [this](std::uint16_t slot, std::uint32_t size, std::uint32_t mask) {
    Buffer packed;
    Buffer out;
    packed.put(slot);
    packed.put(size);
    packed.put(std::array<std::uint32_t, 2>{mask, 7});
    receiver.unpack(packed.bytes(), out);
  };
  EXPECT_NO_THROW(unpack(0, 8, 2));
  EXPECT_THROW(unpack(0, 8, 4), ProtocolError);
  EXPECT_THROW(unpack(0, 8, 3), ProtocolError);
  EXPECT_THROW(unpack(0, 1 << 19, 1), ProtocolError);
  EXPECT_THROW(unpack(5000, 8, 1), ProtocolError);
}

}  // namespace
}  // namespace rgpu
