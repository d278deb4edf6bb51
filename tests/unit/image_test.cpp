#include "proto/api/driver/image.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "proto/wire/codec.hpp"

namespace rgpu {
namespace {

std::string compiled(const std::string& name) {
  std::ostringstream contents;
  contents << std::ifstream(RGPU_PROGRAMS "/kernels." + name).rdbuf();
  return contents.str();
}

// A copy of exactly this size, so that AddressSanitizer sees any read past it.
bool is_whole(const std::string& image, std::size_t size) {
  const Bytes bytes = bytes_at(image.data(), size);
  return is_whole_image(std::vector(bytes.begin(), bytes.end()));
}

TEST(Image, FindsTheEndOfWhatNvccWrites) {
  for (const char* name :
       {"fatbin", "sm_75.cubin", "sm_80.cubin", "sm_90.cubin", "sm_100.cubin", "sm_120.cubin"}) {
    const std::string image = compiled(name);
    ASSERT_GT(image.size(), 100U);
    EXPECT_EQ(image_bytes(image.data()).value_or(Bytes()).size(), image.size()) << name;
    EXPECT_TRUE(is_whole(image, image.size())) << name;
    for (std::size_t size = 0; size < image.size(); size += size < 100 ? 1 : 97) {
      EXPECT_FALSE(is_whole(image, size)) << name << " cut at " << size;
    }
  }
}

TEST(Image, TextNeedsItsNul) {
  const std::string ptx = compiled("ptx");
  EXPECT_TRUE(is_whole(ptx, ptx.size() + 1));
  EXPECT_FALSE(is_whole(ptx, ptx.size()));
  EXPECT_FALSE(is_whole(ptx, 0));
}

TEST(Image, AWrapperIsFollowedInTheClientAndRefusedOnTheWire) {
  const std::string fatbin = compiled("fatbin");
  const std::array<std::uint64_t, 3> wrapper{0x1466243B1,
                                             reinterpret_cast<std::uint64_t>(fatbin.data()), 0};
  EXPECT_EQ(as_text(image_bytes(&wrapper).value_or(Bytes())), fatbin);
  EXPECT_FALSE(is_whole_image(bytes_of(wrapper)));
}

}  // namespace
}  // namespace rgpu
