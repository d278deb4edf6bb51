#include "proto/base/sha256.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace rgpu {
namespace {

using State = std::array<std::uint32_t, 8>;
using Compress = void(State&, std::span<const std::byte> blocks);

constexpr std::size_t kBlock = 64;
constexpr State kInitial{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
constexpr std::array<std::uint32_t, 64> kRounds{
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

void compress_portably(State& state, std::span<const std::byte> blocks) {
  using std::rotr;
  for (; !blocks.empty(); blocks = blocks.subspan(kBlock)) {
    std::array<std::uint32_t, 64> w;
    std::memcpy(w.data(), blocks.data(), kBlock);
    for (int i = 0; i < 16; ++i) w[i] = __builtin_bswap32(w[i]);
    for (int i = 16; i < 64; ++i) {
      w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
             (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ w[i - 2] >> 10);
    }
    auto [a, b, c, d, e, f, g, h] = state;
    for (int i = 0; i < 64; ++i) {
      const std::uint32_t first =
          h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + kRounds[i] + w[i];
      const std::uint32_t second =
          (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g, g = f, f = e, e = d + first;
      d = c, c = b, b = a, a = first + second;
    }
    const State added{a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; ++i) state[i] += added[i];
  }
}

#ifdef __x86_64__
bool has_sha_instructions() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (b & bit_SHA) != 0;
}

// The instructions want the state as two vectors, ABEF and CDGH, with A and C in the top words.
[[gnu::target("sha,ssse3")]] void compress_in_hardware(State& state,
                                                       std::span<const std::byte> blocks) {
  auto load = [](const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); };
  const __m128i big_endian = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
  State words{state[5], state[4], state[1], state[0], state[7], state[6], state[3], state[2]};
  __m128i abef = load(&words[0]);
  __m128i cdgh = load(&words[4]);
  for (; !blocks.empty(); blocks = blocks.subspan(kBlock)) {
    const __m128i abef_before = abef;
    const __m128i cdgh_before = cdgh;
    __m128i w0 = _mm_shuffle_epi8(load(&blocks[0]), big_endian);
    __m128i w1 = _mm_shuffle_epi8(load(&blocks[16]), big_endian);
    __m128i w2 = _mm_shuffle_epi8(load(&blocks[32]), big_endian);
    __m128i w3 = _mm_shuffle_epi8(load(&blocks[48]), big_endian);
#pragma GCC unroll 16
    for (int round = 0; round < 64; round += 4) {
      const __m128i input = _mm_add_epi32(w0, load(&kRounds[round]));
      cdgh = _mm_sha256rnds2_epu32(cdgh, abef, input);
      abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_shuffle_epi32(input, 0x0e));
      const __m128i next = _mm_sha256msg2_epu32(
          _mm_add_epi32(_mm_sha256msg1_epu32(w0, w1), _mm_alignr_epi8(w3, w2, 4)), w3);
      w0 = w1, w1 = w2, w2 = w3, w3 = next;
    }
    abef = _mm_add_epi32(abef, abef_before);
    cdgh = _mm_add_epi32(cdgh, cdgh_before);
  }
  std::memcpy(&words[0], &abef, sizeof abef);
  std::memcpy(&words[4], &cdgh, sizeof cdgh);
  state = {words[3], words[2], words[7], words[6], words[1], words[0], words[5], words[4]};
}
#endif

Digest hash(std::span<const std::byte> bytes, Compress* compress) {
  State state = kInitial;
  const std::span rest = bytes.last(bytes.size() % kBlock);
  compress(state, bytes.first(bytes.size() - rest.size()));

  const std::uint64_t bits = __builtin_bswap64(bytes.size() * 8);
  const std::size_t size = rest.size() + sizeof bits < kBlock ? kBlock : 2 * kBlock;
  std::array<std::byte, 2 * kBlock> ending{};
  *std::copy(rest.begin(), rest.end(), ending.begin()) = std::byte{0x80};
  std::memcpy(&ending[size - sizeof bits], &bits, sizeof bits);
  compress(state, {ending.data(), size});

  for (std::uint32_t& word : state) word = __builtin_bswap32(word);
  return std::bit_cast<Digest>(state);
}

}  // namespace

Digest sha256(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (has_sha_instructions()) return hash(bytes, compress_in_hardware);
#endif
  return portable_sha256(bytes);
}

Digest portable_sha256(std::span<const std::byte> bytes) { return hash(bytes, compress_portably); }

}  // namespace rgpu
