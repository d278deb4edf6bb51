// The contract of a link: regions, where it has them.

#include <sys/wait.h>

#include "proto/base/mapping.hpp"
#include "tests/link/links.hpp"

namespace rgpu::testing {
namespace {

constexpr std::size_t kSize = (2 << 20) + 4321;

struct RegionView {
  explicit RegionView(const Ends& ends)
      : region(ends.client.registrar->register_region(memory.bytes(), Registrar::Owner::kRgpu)) {
    const std::vector<std::byte> bytes = pattern(kSize);
    std::copy(bytes.begin(), bytes.end(), memory.data());
  }

  RegionSpan span(std::size_t offset = 0, std::size_t size = kSize) const {
    return region->span(memory.bytes().subspan(offset, size));
  }
  bool untouched() const { return as_text(memory.bytes()) == as_text(pattern(kSize)); }

  Mapping memory = Mapping::anonymous(kSize);
  std::shared_ptr<Region> region;
};

// A link may refuse, or give other bytes.
bool can_read(const Ends& ends, const RegionSpan& span) {
  std::vector<std::byte> own(span.size);
  try {
    ends.read_span(span, own);
  } catch (const LinkError&) {
    return false;
  }
  return own == pattern(kSize);
}

using Regions = OnEachLink;

TEST_P(Regions, TheWorkerReadsAndWritesJustTheBytesThatAreNamed) {
  const RegionView registered(*ends_);
  EXPECT_TRUE(can_read(*ends_, registered.span()));

  std::vector<std::byte> expected = pattern(kSize);
  for (const std::size_t size : {std::size_t{1}, std::size_t{4097}, kSize - 1000}) {
    std::vector<std::byte> own = pattern(size);
    ends_->write_span(registered.span(333, size), own);
    std::copy(own.begin(), own.end(), expected.begin() + 333);
    EXPECT_TRUE(as_text(registered.memory.bytes()) == as_text(expected)) << size;
  }
}

TEST_P(Regions, AccessEndsWithTheRegion) {
  RegionView registered(*ends_);
  const RegionSpan span = registered.span();
  ASSERT_TRUE(can_read(*ends_, span));
  registered.region.reset();
  const RegionView next(*ends_);
  EXPECT_FALSE(can_read(*ends_, span));
}

TEST_P(Regions, AnotherConnectionHasNoAccess) {
  const RegionView registered(*ends_);
  EXPECT_FALSE(can_read(*GetParam().make(), registered.span()));
  EXPECT_TRUE(can_read(*ends_, registered.span()));
}

TEST_P(Regions, NothingBeyondARegionCanBeWritten) {
  const Mapping both = Mapping::anonymous(4 << 20);
  const std::span<std::byte> half = both.bytes().first(2 << 20);
  const auto region = ends_->client.registrar->register_region(half, Registrar::Owner::kRgpu);
  std::vector<std::byte> own = pattern(8192);
  try {
    ends_->write_span(region->span(half).part(half.size() - 4096, own.size()), own);
  } catch (const LinkError&) {
    // Refused. A link may also take the bytes, and put them elsewhere.
  }
  EXPECT_EQ(std::count(both.data() + half.size(), both.data() + both.size(), std::byte{0}),
            half.size());
}

TEST_P(Regions, AForkedChildDisturbsNothing) {
  const RegionView registered(*ends_);
  const pid_t child = fork();
  if (child == 0) {
    ends_->client.commands->abandon();
    ends_->client.side->abandon();
    ends_->client.registrar->abandon();
    if (ends_->client.registrar->fork_copies_regions())
      std::memset(registered.memory.data(), 0, kSize);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(registered.untouched() && can_read(*ends_, registered.span()));
  ends_->client.commands->send({FrameType::kPing});
  EXPECT_EQ(ends_->worker.commands->receive(body_).type, FrameType::kPing);
}

INSTANTIATE_TEST_SUITE_P(Contract, Regions, ::testing::ValuesIn(links_with_regions()),
                         OnEachLink::name);

}  // namespace
}  // namespace rgpu::testing
