// The contract of a link: loans, where it has them.

#include <sys/wait.h>

#include "proto/base/mapping.hpp"
#include "tests/link/links.hpp"

namespace rgpu::testing {
namespace {

constexpr std::size_t kSize = (2 << 20) + 4321;

struct Lent {
  explicit Lent(const Ends& ends)
      : region(ends.client.lender->lend(memory.bytes(), Lender::Owner::kRgpu)) {
    const std::vector<std::byte> bytes = pattern(kSize);
    std::copy(bytes.begin(), bytes.end(), memory.data());
  }

  Loan loan(std::size_t offset = 0, std::size_t size = kSize) const {
    return region->loan(memory.bytes().subspan(offset, size));
  }
  bool untouched() const { return as_text(memory.bytes()) == as_text(pattern(kSize)); }

  Mapping memory = Mapping::anonymous(kSize);
  std::shared_ptr<Region> region;
};

// A link may refuse, or give other bytes.
bool can_read(const Ends& ends, const Loan& loan) {
  std::vector<std::byte> own(loan.size);
  try {
    ends.read_loan(loan, own);
  } catch (const LinkError&) {
    return false;
  }
  return own == pattern(kSize);
}

using Loans = OnEachLink;

TEST_P(Loans, TheWorkerReadsAndWritesJustTheBytesThatAreNamed) {
  const Lent lent(*ends_);
  EXPECT_TRUE(can_read(*ends_, lent.loan()));

  std::vector<std::byte> expected = pattern(kSize);
  for (const std::size_t size : {std::size_t{1}, std::size_t{4097}, kSize - 1000}) {
    std::vector<std::byte> own = pattern(size);
    ends_->write_loan(lent.loan(333, size), own);
    std::copy(own.begin(), own.end(), expected.begin() + 333);
    EXPECT_TRUE(as_text(lent.memory.bytes()) == as_text(expected)) << size;
  }
}

TEST_P(Loans, AccessEndsWithTheRegion) {
  Lent lent(*ends_);
  const Loan loan = lent.loan();
  ASSERT_TRUE(can_read(*ends_, loan));
  lent.region.reset();
  const Lent next(*ends_);
  EXPECT_FALSE(can_read(*ends_, loan));
}

TEST_P(Loans, AnotherConnectionHasNoAccess) {
  const Lent lent(*ends_);
  EXPECT_FALSE(can_read(*GetParam().make(), lent.loan()));
  EXPECT_TRUE(can_read(*ends_, lent.loan()));
}

TEST_P(Loans, NothingBeyondARegionCanBeWritten) {
  const Mapping both = Mapping::anonymous(4 << 20);
  const std::span<std::byte> half = both.bytes().first(2 << 20);
  const auto region = ends_->client.lender->lend(half, Lender::Owner::kRgpu);
  std::vector<std::byte> own = pattern(8192);
  try {
    ends_->write_loan(region->loan(half).part(half.size() - 4096, own.size()), own);
  } catch (const LinkError&) {
    // Refused. A link may also take the bytes, and put them elsewhere.
  }
  EXPECT_EQ(std::count(both.data() + half.size(), both.data() + both.size(), std::byte{0}),
            half.size());
}

TEST_P(Loans, AForkedChildDisturbsNothing) {
  const Lent lent(*ends_);
  const pid_t child = fork();
  if (child == 0) {
    ends_->client.commands->abandon();
    ends_->client.side->abandon();
    ends_->client.lender->abandon();
    if (ends_->client.lender->fork_copies_loans()) std::memset(lent.memory.data(), 0, kSize);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(lent.untouched() && can_read(*ends_, lent.loan()));
  ends_->client.commands->send({FrameType::kPing});
  EXPECT_EQ(ends_->worker.commands->receive(body_).type, FrameType::kPing);
}

INSTANTIATE_TEST_SUITE_P(Contract, Loans, ::testing::ValuesIn(links_with_loans()),
                         OnEachLink::name);

}  // namespace
}  // namespace rgpu::testing
