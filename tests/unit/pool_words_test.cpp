#include <gtest/gtest.h>

#include "proto/control/cli/words.hpp"
#include "proto/control/filter.hpp"
#include "proto/trust/token.hpp"

namespace rgpu::control {
namespace {

// RFC 4231, case 2. A key is padded with zeros, so a longer one that ends in them is the same.
TEST(Secrets, HmacMatchesTheStandard) {
  EXPECT_EQ(to_hex(bytes_of(hmac({'J', 'e', 'f', 'e'}, bytes_in("what do ya want for nothing?")))),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST(Secrets, PartsCannotSlideIntoEachOther) {
  EXPECT_NE(derive({}, "a", {bytes_in("bc")}), derive({}, "ab", {bytes_in("c")}));
}

TEST(Tokens, OnlyTheWholeOfOneParses) {
  const std::string words = Token{1, 2, 3, "vision", {4}, {5}}.str();
  EXPECT_EQ(Token::parse(words).str(), words);
  for (std::size_t size = 0; size < words.size(); ++size) {
    EXPECT_THROW(Token::parse(words.substr(0, size)), std::invalid_argument);
  }
  EXPECT_THROW(Token::parse(words + "00"), std::invalid_argument);
}

TEST(Filters, ReleasesCompareAsFarAsTheFilterGoes) {
  auto passes = [](const char* comparison) {
    return Filter::parse(std::string("library.tensorrt") + comparison).passes("10.8.1");
  };
  for (const char* holds : {"=10", "==10.8", "<=10.8", ">=10.8", "<10.13", ">10.8.0", "!=11"})
    EXPECT_TRUE(passes(holds)) << holds;
  for (const char* fails : {"=10.8.0", "<10.8", ">10.8", "!=10", ">=10.13"})
    EXPECT_FALSE(passes(fails)) << fails;
}

TEST(Filters, TruthHasSeveralSpellingsAndWhatIsUnknownPassesNothing) {
  EXPECT_TRUE(Filter::parse("server.has-rdma=1").passes("true"));
  EXPECT_FALSE(Filter::parse("server.has-rdma = True").passes("false"));
  EXPECT_FALSE(Filter::parse("server.driver-version!=1").passes(""));
  EXPECT_THROW(Filter::parse("device.name>A"), std::invalid_argument);
}

TEST(Durations, AreReadAndWritten) {
  EXPECT_EQ(parse_duration("", "90").count(), 90);
  EXPECT_EQ(parse_duration("", "1w2d3h4m5s").count(), 788645);
  for (const char* bad : {"", "h", "1.5h", "-1", "5 m", "1y", "99999999999999999w"}) {
    EXPECT_THROW(parse_duration("", bad), std::invalid_argument) << bad;
  }
  EXPECT_EQ(duration_text(59), "59s");
  EXPECT_EQ(duration_text(185), "3m05s");
  EXPECT_EQ(duration_text(788645), "9d03h");
}

}  // namespace
}  // namespace rgpu::control
