#include "proto/link/address.hpp"

#include <gtest/gtest.h>

namespace rgpu {
namespace {

TEST(Address, TakesEachForm) {
  EXPECT_EQ(Address::parse("gpu1:7").str(), "gpu1:7");
  EXPECT_EQ(Address::parse("gpu1").str(), "gpu1:56001");
  EXPECT_EQ(Address::parse("[::1]:65535").str(), "[::1]:65535");
  EXPECT_EQ(Address::parse("[::1]").host, "::1");
  EXPECT_EQ(Address::parse("unix:/run/a:b").path, "/run/a:b");
  EXPECT_EQ(Address::parse("unix:s").str(), "unix:s");
  EXPECT_EQ(Address::parse("unix:7").host, "unix");
}

TEST(Address, RejectsMistakes) {
  for (const char* words : {"", ":7", "a:", "a:x", "a:7x", "a:65536", "a:-1", "[::1", "[::1]7",
                            "::1", "[]:7", "unix:"}) {
    EXPECT_THROW(Address::parse(words), std::invalid_argument) << words;
  }
}

}  // namespace
}  // namespace rgpu
