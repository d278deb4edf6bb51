#include "proto/wire/build_id.hpp"

#include <cstdio>

#include "proto/base/text.hpp"
#include "proto/link/channel.hpp"

namespace rgpu {

BuildId BuildId::from(std::uint64_t wire, std::string_view release) {
  BuildId build{.wire = wire};
  release.copy(build.release.data(), build.release.size());
  return build;
}

std::string BuildId::str() const {
  const std::string name =
      printable(bytes_at(release.data(), strnlen(release.data(), release.size())));
  std::array<char, 9> digits{};
  std::snprintf(digits.data(), digits.size(), "%08x", static_cast<unsigned>(wire >> 32));
  return text(name.empty() ? "of an unknown release" : name, " (wire ",
              wire != 0 ? digits.data() : "unknown", ")");
}

std::string wire_mismatch(const BuildId& client, const BuildId& server) {
  if (client.wire == server.wire) return {};
  return text(kOtherWire, ": the client has rgpu ", client.str(), ", and the server has rgpud ",
              server.str(), ". Install the same build of rgpu on both");
}

}  // namespace rgpu
