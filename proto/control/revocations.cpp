#include "proto/control/revocations.hpp"

namespace rgpu::control {

std::string packed(const Revocations& all, std::uint64_t from, std::size_t most) {
  std::string bytes;
  for (auto next = all.lower_bound(from); next != all.end() && most != 0; ++next, --most)
    bytes.append(string_of(next->first)).append(string_of(next->second));
  return bytes;
}

Revocations unpacked(std::string_view bytes) {
  Revocations all;
  for (Reader in(bytes_in(bytes)); !in.done();) {
    const auto id = in.get<std::uint64_t>();
    all[id] = in.get<Digest>();
  }
  return all;
}

std::string digest_of(const Revocations& all) {
  return all.empty() ? "" : string_of(sha256(bytes_in(packed(all))));
}

}  // namespace rgpu::control
