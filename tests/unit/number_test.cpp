#include "proto/base/number.hpp"

#include <gtest/gtest.h>

namespace rgpu {
namespace {

TEST(Number, OnlyDigitsThatFitAreAWholeNumber) {
  EXPECT_EQ(whole_number<std::uint16_t>("65535"), 65535);
  EXPECT_EQ(whole_number("fF", 16), 255U);
  EXPECT_EQ(whole_number<double>("1.5e3"), 1500);
  for (const char* words : {"", " 1", "1 ", "+1", "-1", "0x1", "1.0", "2147483648"}) {
    EXPECT_EQ(whole_number<int>(words), std::nullopt) << words;
  }
}

TEST(Number, TakingOneLeavesWhatFollows) {
  std::string_view words = "10-8";
  EXPECT_EQ(leading_number(words), 10U);
  EXPECT_EQ(take_number(words), 10);
  EXPECT_EQ(take_number(words), std::nullopt);
  EXPECT_EQ(words, "-8");
}

}  // namespace
}  // namespace rgpu
