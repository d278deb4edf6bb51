#include "proto/base/sha256.hpp"

#include <gtest/gtest.h>

#include "proto/wire/codec.hpp"

namespace rgpu {
namespace {

std::string in_hex(const Digest& digest) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string words;
  for (const std::uint8_t byte : digest) words += {kDigits[byte >> 4], kDigits[byte & 15]};
  return words;
}

TEST(Sha256, GivesTheStandardsExamples) {
  const std::array<std::pair<std::string, const char*>, 4> examples{{
      {"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
      {"abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
      {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
       "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
      {std::string(1'000'000, 'a'),
       "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"},
  }};
  for (const auto& [message, digest] : examples) {
    EXPECT_EQ(in_hex(sha256(bytes_at(message.data(), message.size()))), digest);
    EXPECT_EQ(in_hex(portable_sha256(bytes_at(message.data(), message.size()))), digest);
  }
}

TEST(Sha256, IsTheSameWithAndWithoutTheCpusInstructions) {
  std::vector<std::byte> bytes;
  for (int size = 0; size < 300; ++size) {
    EXPECT_EQ(sha256(bytes), portable_sha256(bytes)) << size;
    bytes.push_back(static_cast<std::byte>(size * 37));
  }
}

}  // namespace
}  // namespace rgpu
