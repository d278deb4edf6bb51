// What a worker does about a client that gets shared memory wrong.

#include "proto/link/set_up.hpp"
#include "proto/link/shm/link.hpp"
#include "proto/link/shm/stream.hpp"
#include "proto/link/unix_socket.hpp"
#include "tests/link/links.hpp"

namespace rgpu::testing {
namespace {

std::string refusal_of(std::size_t file_size, int seals, std::size_t sockets) {
  auto [near, far] = unix_socket::pair();
  const Fd file(memfd_create("test", MFD_ALLOW_SEALING));
  EXPECT_EQ(
      ftruncate(file.get(), static_cast<off_t>(file_size)) | fcntl(file.get(), F_ADD_SEALS, seals),
      0);
  std::vector<int> descriptors(1 + sockets, near.get());
  descriptors[0] = file.get();
  unix_socket::send_descriptors(near, descriptors);
  EXPECT_THROW(shm::accept(std::move(far)), ProtocolError);
  try {
    SetUp(near).receive();
  } catch (const Goodbye& goodbye) {
    return goodbye.what();
  }
  return "";
}

TEST(SharedMemory, AFileThatCouldFaultIsRefusedInWords) {
  EXPECT_NE(refusal_of(shm::kFirstRegion, 0, 4).find("not sealed"), std::string::npos);
  EXPECT_NE(refusal_of(4096, F_SEAL_SHRINK, 4).find("too small"), std::string::npos);
  EXPECT_NE(refusal_of(shm::kFirstRegion, F_SEAL_SHRINK, 2).find("descriptors"), std::string::npos);
}

TEST(SharedMemory, APositionOutsideTheRingIsAnError) {
  shm::RingState out{};
  shm::RingState in{};
  std::array<std::byte, 64> bytes{};
  shm::Stream stream(nullptr, {&out.writer, &out.reader, bytes, Fd()},
                     {&in.reader, &in.writer, bytes, Fd()}, Urgency::kSleepAtOnce);
  in.writer.position = bytes.size() + 1;
  out.reader.position = 1;
  std::array<std::byte, 1> one{};
  EXPECT_THROW(stream.read(one), ProtocolError);
  EXPECT_THROW(stream.write({one}), ProtocolError);
}

TEST(SharedMemory, OnlySpansInsideTheFileAreMapped) {
  const Fd file(memfd_create("test", 0));
  ASSERT_EQ(ftruncate(file.get(), shm::kFirstRegion + 8192), 0);
  EXPECT_TRUE(shm::map_span(file, {shm::kFirstRegion, 8192}));
  for (const RegionSpan& span :
       {RegionSpan{0, 4096}, RegionSpan{shm::kFirstRegion, 8193},
        RegionSpan{shm::kFirstRegion + 1, 1}, RegionSpan{shm::kFirstRegion, UINT64_MAX},
        RegionSpan{UINT64_MAX - 4095, 8192}}) {
    EXPECT_FALSE(shm::map_span(file, span));
  }
}

}  // namespace
}  // namespace rgpu::testing
