#include "client/connection/lease.hpp"

#include <map>

#include "proto/base/number.hpp"
#include "proto/base/say.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::client {
namespace {

// `AnyLease` is Lease, with or without const.
template <class AnyLease, class Visit>
void each_field(AnyLease& lease, Visit visit) {
  visit("server", lease.server);
  visit("key", lease.key);
  visit("driver_version", lease.driver_version);
  visit("counters", lease.counters);
  visit("costs", lease.costs);
  visit("transports", lease.transports);
  visit("socket", lease.socket);
  visit("rdma_port", lease.rdma_port);
  visit("secret", lease.secret);
  visit("tls_module", lease.tls_module);
  visit("is_durable", lease.is_durable);
  visit("is_promise", lease.is_promise);
  visit("reserves", lease.reserves);
  visit("grace", lease.grace);
  visit("exit_watcher", lease.exit_watcher);
}

std::string encode(const std::string& value) { return value; }
std::string encode(int value) { return text(value); }
std::string encode(std::chrono::seconds value) { return text(value.count()); }
std::string encode(const Address& value) { return value.str(); }
std::string encode(const std::vector<Transport>& value) { return names_of(value); }
std::string encode(const Key& value) { return to_hex(bytes_of(value)); }
std::string encode(const std::optional<Secret>& value) {
  return value ? to_hex(bytes_of(*value)) : "";
}

template <class Number>
Number number_in(std::string_view digits) {
  const std::optional<Number> number = whole_number<Number>(digits);
  if (!number) throw std::invalid_argument("not a number");
  return *number;
}

template <class Array>
Array array_in(std::string_view digits) {
  return value_in<Array>(from_hex(digits).value_or(""));
}

void decode(std::string_view words, std::string& value) { value = words; }
void decode(std::string_view words, int& value) { value = number_in<int>(words); }
void decode(std::string_view words, bool& value) { value = number_in<int>(words) != 0; }
void decode(std::string_view words, std::chrono::seconds& value) {
  value = std::chrono::seconds(number_in<int>(words));
}
void decode(std::string_view words, Address& value) { value = Address::parse(words); }
void decode(std::string_view words, std::vector<Transport>& value) {
  value = parse_transports(words);
}
void decode(std::string_view words, Key& value) { value = array_in<Key>(words); }
void decode(std::string_view words, std::optional<Secret>& value) {
  value = array_in<Secret>(words);
}

std::string_view take_before(char separator, std::string_view& rest) {
  const std::size_t end = rest.find(separator);
  if (end == rest.npos) throw std::invalid_argument("a field is cut short");
  return std::exchange(rest, rest.substr(end + 1)).substr(0, end);
}

std::map<std::string_view, std::string_view> fields_in(std::string_view rest) {
  std::map<std::string_view, std::string_view> fields;
  while (!rest.empty()) {
    const std::string_view name = take_before('=', rest);
    const auto size = number_in<std::uint32_t>(take_before(':', rest));
    if (rest.at(size) != ',') throw std::invalid_argument("a field has no end");
    fields[name] = rest.substr(0, size);
    rest.remove_prefix(std::size_t{size} + 1);
  }
  return fields;
}

// The variable holds a secret, so no message repeats it.
Lease parse_or_complain(std::string_view words) {
  if (std::optional<Lease> lease = Lease::parse(words)) return std::move(*lease);
  const std::string complaint =
      text(kLeaseVariable, " is damaged, or was set by another build of rgpu. Start the command ",
           "again with `rgpu run`, and leave that variable as it is");
  say_once(complaint);
  throw NoLease(complaint);
}

Lease redeem(const Lease& promise) {
  Fd socket = unix_socket::connect_to(promise.server.path);
  tcp::send_all(socket, {bytes_of(promise.key)});
  for (const auto stream = std::make_unique<tcp::Stream>(std::move(socket));;) {
    std::array<std::uint32_t, 2> header{};
    stream->read(std::as_writable_bytes(std::span(header)));
    std::string words(std::min<std::size_t>(header[1], kMaxBody), '\0');
    stream->read(std::as_writable_bytes(std::span(words)));
    const auto word = static_cast<PromiseWord>(header[0]);
    if (word == PromiseWord::kLease) return parse_or_complain(words);
    say(words);
    if (word != PromiseWord::kNews) throw NoLease(words);
  }
}

}  // namespace

std::string Lease::str() const {
  std::string all;
  each_field(*this, [&](const char* name, const auto& value) {
    const std::string words = encode(value);
    if (!words.empty()) all += text(name, "=", words.size(), ":", words, ",");
  });
  return all;
}

std::optional<Lease> Lease::parse(std::string_view words) try {
  const auto fields = fields_in(words);
  for (const char* needed : {"server", "key", "transports"}) {
    if (!fields.contains(needed)) return std::nullopt;
  }
  Lease lease;
  each_field(lease, [&](const char* name, auto& value) {
    if (const auto found = fields.find(name); found != fields.end()) decode(found->second, value);
  });
  return lease;
} catch (const std::logic_error&) {
  return std::nullopt;
} catch (const ProtocolError&) {
  return std::nullopt;
}

std::optional<Lease> Lease::from_environment() {
  if (setting(kLeaseVariable).empty()) return std::nullopt;
  const Lease lease = parse_or_complain(setting(kLeaseVariable));
  try {
    return lease.is_promise ? redeem(lease) : lease;
  } catch (const LinkError& error) {
    say(text("cannot ask `rgpu run` for a lease: ", error.what(),
             ". It must still run, in this network namespace"));
    throw NoLease(error.what());
  }
}

}  // namespace rgpu::client
