#include "proto/trust/token.hpp"

#include "proto/base/redaction.hpp"
#include "proto/base/text.hpp"

namespace rgpu {

Buffer Token::claims() const {
  Buffer all;
  all.put(id);
  all.put(expires);
  all.put(quota_mib);
  all.put_sized(bytes_in(tenant));
  all.put(pool);
  return all;
}

std::string Token::str() const {
  return text(kTokenPrefix, to_hex(claims().bytes()), to_hex(bytes_of(signature)));
}

Token Token::parse(std::string_view words) {
  if (!words.starts_with(kTokenPrefix))
    throw std::invalid_argument(text("it lacks ", kTokenPrefix, " at its start"));
  const std::string bytes = from_hex(words.substr(kTokenPrefix.size())).value_or("");
  try {
    Reader in(bytes_in(bytes));
    Token token{in.get<std::uint64_t>(), in.get<std::int64_t>(),
                in.get<std::uint64_t>(), std::string(as_text(in.take_sized())),
                in.get<Digest>(),        in.get<Digest>()};
    if (in.done()) return token;
  } catch (const ProtocolError&) {
    // Reported below.
  }
  throw std::invalid_argument("it is cut short or damaged");
}

}  // namespace rgpu
