#include "client/connection/lease.hpp"

#include "proto/base/say.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::client {
namespace {

using KeyWords = std::array<std::uint64_t, 2>;

// A path may hold any character, so fields are kept apart by their lengths: "3:abc,1:d,".
std::string pack(std::initializer_list<std::string> fields) {
  std::string packed;
  for (const std::string& field : fields) packed += text(field.size(), ":", field, ",");
  return packed;
}

template <class Number>
Number take_number(std::string_view& rest) {
  Number number = 0;
  const auto parsed = std::from_chars(rest.begin(), rest.end(), number);
  if (parsed.ec != std::errc()) throw std::invalid_argument("not a number");
  rest.remove_prefix(parsed.ptr - rest.begin());
  return number;
}

std::string take_field(std::string_view& rest) {
  const auto size = take_number<std::uint32_t>(rest);
  const std::string_view field = rest.substr(1, size);
  rest = rest.substr(std::size_t{size} + 2);
  return std::string(field);
}

template <class Number>
Number take_number_field(std::string_view& rest) {
  const std::string field = take_field(rest);
  std::string_view digits = field;
  return take_number<Number>(digits);
}

std::optional<Lease> parse(std::string_view rest) {
  try {
    Lease lease;
    lease.server = Address::parse(take_field(rest));
    lease.key = std::bit_cast<Key>(
        KeyWords{take_number_field<std::uint64_t>(rest), take_number_field<std::uint64_t>(rest)});
    lease.driver_version = take_number_field<int>(rest);
    lease.counters = take_field(rest);
    lease.transports = parse_transports(take_field(rest));
    lease.socket = take_field(rest);
    lease.rdma_port = take_field(rest);
    const std::string secret = from_hex(take_field(rest)).value_or("");
    if (secret.size() == sizeof(Secret)) lease.secret = value_in<Secret>(secret);
    lease.tls_module = take_field(rest);
    lease.is_durable = take_number_field<int>(rest) != 0;
    lease.is_promise = take_number_field<int>(rest) != 0;
    lease.is_recent = take_number_field<int>(rest) != 0;
    lease.reserves = take_number_field<int>(rest) != 0;
    lease.grace = std::chrono::seconds(take_number_field<int>(rest));
    lease.exit_watcher = take_field(rest);
    lease.costs = take_field(rest);
    return lease;
  } catch (const std::logic_error&) {
    return std::nullopt;
  }
}

std::optional<Lease> redeem(const Lease& promise) {
  Fd socket = unix_socket::connect_to(promise.server.path);
  tcp::send_all(socket, {bytes_of(promise.key)});
  for (const auto stream = std::make_unique<tcp::Stream>(std::move(socket));;) {
    std::array<std::uint32_t, 2> header{};
    stream->read(std::as_writable_bytes(std::span(header)));
    std::string words(std::min<std::size_t>(header[1], kMaxBody), '\0');
    stream->read(std::as_writable_bytes(std::span(words)));
    const auto word = static_cast<PromiseWord>(header[0]);
    if (word == PromiseWord::kLease) return parse(words);
    say(words);
    if (word != PromiseWord::kNews) throw NoLease(words);
  }
}

}  // namespace

std::string Lease::str() const {
  const auto words = std::bit_cast<KeyWords>(key);
  return pack({server.str(), text(words[0]), text(words[1]), text(driver_version), counters,
               names_of(transports), socket, rdma_port, secret ? to_hex(bytes_of(*secret)) : "",
               tls_module, text(is_durable), text(is_promise), text(is_recent), text(reserves),
               text(grace.count()), exit_watcher, costs});
}

std::optional<Lease> Lease::from_environment() {
  const std::optional<Lease> lease = parse(setting(kLeaseVariable));
  try {
    return lease && lease->is_promise ? redeem(*lease) : lease;
  } catch (const LinkError& error) {
    say(text("cannot ask `rgpu run` for a lease: ", error.what(),
             ". It must still run, in this network namespace"));
    throw NoLease(error.what());
  }
}

}  // namespace rgpu::client
