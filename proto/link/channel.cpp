#include "proto/link/channel.hpp"

#include "proto/text.hpp"

namespace rgpu {

void check_frame(const FrameHeader& header) {
  if (header.version != kWireVersion && header.type != FrameType::kGoodbye) {
    throw ProtocolError(text("a frame has wire version ", header.version,
                             ", and this release speaks version ", kWireVersion));
  }
  if (header.body_size > kMaxBody || header.bulk_size > kMaxBulk) {
    throw ProtocolError(text("a frame of ", header.body_size, " + ", header.bulk_size,
                             " bytes is over the limit of ", kMaxBody, " + ", kMaxBulk));
  }
}

std::string printable(Bytes words) {
  std::string line(as_text(words).substr(0, 500));
  std::replace_if(
      line.begin(), line.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return line;
}

}  // namespace rgpu
