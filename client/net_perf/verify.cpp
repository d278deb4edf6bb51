#include "client/net_perf/verify.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <vector>

#include "client/net_perf/cuda.hpp"

namespace rgpu::net_perf {
namespace {

using Word = std::uint64_t;
using Words = std::span<Word>;

// A block's first words. The checksum is the sum, over all the others, of word i times 2i + 1.
enum : std::size_t { kChecksum, kSequence, kLength };

// One size for each way in which the links carry bytes, from pinned and from pageable memory.
constexpr std::array<std::size_t, 3> kLengths{(4 << 10) / 8, (64 << 10) / 8, (1 << 20) / 8};
constexpr std::size_t kLongest = kLengths.back();
constexpr std::size_t kRound = 4 * kLengths.size();

// What was found in a block's place. A sequence number is never 0.
constexpr Word kDamaged = ~Word{0};

// check(block, found): *found = the block's sequence number, or kDamaged. For 256 threads.
constexpr const char* kKernel = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry check(.param .u64 block, .param .u64 found, .param .u64 longest)
{
  .reg .pred %p;
  .reg .b32 %thread;
  .reg .b64 %block, %length, %i, %at, %word, %weight, %sum, %sums;
  .shared .align 8 .b8 sums[2048];
  ld.param.u64 %block, [block];
  cvta.to.global.u64 %block, %block;
  ld.global.u64 %length, [%block+16];
  ld.param.u64 %word, [longest];
  min.u64 %length, %length, %word;
  mov.u32 %thread, %tid.x;
  cvt.u64.u32 %i, %thread;
  add.u64 %i, %i, 1;
  mov.u64 %sum, 0;
ADD:
  setp.ge.u64 %p, %i, %length;
  @%p bra SHARE;
  mad.lo.u64 %at, %i, 8, %block;
  ld.global.u64 %word, [%at];
  mad.lo.u64 %weight, %i, 2, 1;
  mad.lo.u64 %sum, %word, %weight, %sum;
  add.u64 %i, %i, 256;
  bra ADD;
SHARE:
  mov.u64 %sums, sums;
  mul.wide.u32 %at, %thread, 8;
  add.u64 %at, %at, %sums;
  st.shared.u64 [%at], %sum;
  bar.sync 0;
  setp.ne.u32 %p, %thread, 0;
  @%p bra DONE;
  mov.u64 %i, 8;
GATHER:
  add.u64 %at, %sums, %i;
  ld.shared.u64 %word, [%at];
  add.u64 %sum, %sum, %word;
  add.u64 %i, %i, 8;
  setp.lt.u64 %p, %i, 2048;
  @%p bra GATHER;
  ld.global.u64 %word, [%block];
  setp.eq.u64 %p, %word, %sum;
  ld.global.u64 %word, [%block+8];
  selp.b64 %word, %word, -1, %p;
  ld.param.u64 %at, [found];
  cvta.to.global.u64 %at, %at;
  st.global.u64 [%at], %word;
DONE:
  ret;
}
)";

Word checksum(Words block) {
  Word sum = 0;
  for (std::size_t i = 1; i < block.size(); ++i) sum += block[i] * (2 * i + 1);
  return sum;
}

void fill(Words block, Word sequence) {
  Word state = sequence;
  for (Word& word : block) word = state = state * 6364136223846793005U + 1442695040888963407U;
  block[kSequence] = sequence;
  block[kLength] = block.size();
  block[kChecksum] = checksum(block);
}

// The kernel's check, for a block that has come back. One that never came is still blank, and gives
// 0.
Word find_in(Words block) {
  return block[kChecksum] == checksum(block) ? block[kSequence] : kDamaged;
}

// `found` has an entry for each block from `first` on.
void classify(std::span<const Word> found, Word first, Findings& findings) {
  for (std::size_t place = 0; place < found.size(); ++place) {
    const Word sequence = first + place;
    if (found[place] == sequence) continue;
    if (std::count(found.begin(), found.end(), sequence) != 0) {
      ++findings.reordered;
    } else {
      ++(found[place] == kDamaged ? findings.damaged : findings.lost);
    }
  }
}

class Verifier {
 public:
  Verifier() {
    CUmodule module = nullptr;
    require(cuModuleLoadData(&module, kKernel), "load the checking kernel");
    require(cuModuleGetFunction(&kernel_, module, "check"), "load the checking kernel");
    require(cuMemsetD8_v2(block_, 0, kLongest * sizeof(Word)), "clear device memory");
    for (std::size_t place = 0; place < kRound; ++place) {
      sent_[place] = memory_for(place);
      returned_[place] = memory_for(place);
    }
  }

  void run_round(Findings& findings) {
    const Word first = findings.blocks + 1;
    for (std::size_t place = 0; place < kRound; ++place) {
      fill(sent_[place], first + place);
      std::fill(returned_[place].begin(), returned_[place].end(), 0);
    }
    for (std::size_t place = 0; place < kRound; ++place) send_and_check(place);
    std::array<Word, kRound> on_device{};
    require(cuMemcpyDtoH_v2(on_device.data(), found_, sizeof on_device), "run the checking kernel");
    classify(on_device, first, findings);

    // A block that went wrong on the way there is not counted again.
    std::array<Word, kRound> back{};
    for (std::size_t place = 0; place < kRound; ++place) {
      back[place] = on_device[place] == first + place ? find_in(returned_[place]) : first + place;
    }
    classify(back, first, findings);
    findings.blocks += kRound;
  }

 private:
  Words memory_for(std::size_t place) {
    const std::size_t length = kLengths[place % kLengths.size()];
    if (place >= kRound / 2) return pageable_.emplace_back(length);
    return {reinterpret_cast<Word*>(pinned_memory(length * sizeof(Word)).data()), length};
  }

  void send_and_check(std::size_t place) {
    const std::size_t size = sent_[place].size_bytes();
    CUdeviceptr found = found_ + place * sizeof(Word);
    Word longest = kLongest;
    std::array<void*, 3> parameters{&block_, &found, &longest};
    require(cuMemcpyHtoDAsync_v2(block_, sent_[place].data(), size, nullptr), "send a block");
    require(cuLaunchKernel(kernel_, 1, 1, 1, 256, 1, 1, 0, nullptr, parameters.data(), nullptr),
            "launch the checking kernel");
    require(cuMemcpyDtoHAsync_v2(returned_[place].data(), block_, size, nullptr), "fetch a block");
  }

  CUfunction kernel_ = nullptr;
  CUdeviceptr block_ = device_memory(kLongest * sizeof(Word));
  CUdeviceptr found_ = device_memory(kRound * sizeof(Word));
  std::vector<std::vector<Word>> pageable_;
  std::array<Words, kRound> sent_;
  std::array<Words, kRound> returned_;
};

}  // namespace

Findings verify() {
  Verifier verifier;
  Findings findings;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  do {
    verifier.run_round(findings);
  } while (std::chrono::steady_clock::now() < end);
  return findings;
}

}  // namespace rgpu::net_perf
