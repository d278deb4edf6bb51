#include "server/pool/request.hpp"

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "server/pool/facts.hpp"

namespace rgpu::pool {
namespace {

using control::counted;
using control::Filter;
using control::kMib;

constexpr int kMaxFilters = 32;
constexpr std::size_t kLongestOwner = 128;

bool has_library(const Filter& filter) {
  const std::string name = control::lower_case(filter.key.substr(control::kLibraryKey.size()));
  return std::ranges::any_of(library_releases(), [&](const auto& library) {
    return library.first == name && filter.passes(library.second);
  });
}

bool server_passes(const Pool& pool, const Filter& filter) {
  if (filter.key.starts_with(control::kLibraryKey)) return has_library(filter);
  if (filter.key == "server.hostname") return filter.passes(hostname());
  if (filter.key == "server.has-rdma")
    return filter.passes(pool.links.has_rdma() ? "true" : "false");
  if (filter.key == "server.driver-version") return filter.passes(pool.driver_version);
  if (filter.key == "server.cuda-version")
    return filter.passes(control::cuda_version_text(pool.cuda_version));
  return true;
}

bool device_passes(const Device& device, const Filter& filter) {
  if (!filter.is_about_devices()) return true;
  if (filter.key == "device.name") return filter.passes(device.name);
  if (filter.key == "device.uuid") return filter.passes(device.label);
  return filter.passes(
      text(filter.key == "device.phy-memory" ? device.bytes / kMib : device.index));
}

// Keeps the candidates that pass. If too few are left, that is the obstacle.
template <class Test>
void narrow(Request& wanted, Test passes, const std::string& what) {
  if (!wanted.obstacle.empty()) return;
  std::erase_if(wanted.candidates, std::not_fn(passes));
  const std::size_t left = wanted.candidates.size();
  if (left >= std::max(wanted.count, 1U)) return;
  wanted.obstacle = text("it has ", left == 0 ? "no GPU" : "only " + counted(left, "GPU"), what);
}

}  // namespace

Request::Request(const control::LeaseRequest& request, Credentials credentials)
    : who(std::move(credentials)),
      owner(control::shown(request.owner().substr(0, kLongestOwner))),
      count(request.want().count()),
      fraction(request.want().fraction()),
      mib(request.want().mib()) {
  const bool is_part = fraction != 0 || mib != 0;
  if (!(fraction >= 0 && fraction <= 1) || mib > control::kMaxMib || (fraction != 0 && mib != 0) ||
      (is_part && count == 0) || request.want().filters_size() > kMaxFilters) {
    throw std::invalid_argument(
        text("a request takes a count, either a fraction of at most 1 or MiB, ", "and at most ",
             kMaxFilters, " filters"));
  }
  for (const std::string& words : request.want().filters())
    filters.push_back(Filter::parse(control::shown(words)));
}

void Request::match(const Pool& pool) {
  candidates.clear();
  obstacle = pool.is_drained ? "it is drained" : "";
  for (const Filter& filter : filters) {
    if (obstacle.empty() && !server_passes(pool, filter)) {
      obstacle = text("it does not pass the filter ", filter.key, filter.comparison, filter.value);
    }
  }
  for (const Device& device : pool.devices) {
    const auto part = static_cast<std::uint64_t>(fraction * static_cast<double>(device.bytes));
    const std::uint64_t bytes = mib != 0        ? mib * kMib
                                : fraction != 0 ? part / kMib * kMib
                                                : device.bytes;
    const std::uint64_t least = std::max(device.is_exclusive ? device.bytes : 0, kMib);
    candidates.push_back({device.index, count != 0 ? std::max(bytes, least) : 0});
  }
  auto device_of = [&](const Share& share) -> const Device& { return pool.devices[share.device]; };
  narrow(
      *this, [](const Share&) { return true; }, "");
  narrow(
      *this,
      [&](const Share& share) {
        return std::ranges::all_of(
            filters, [&](const Filter& filter) { return device_passes(device_of(share), filter); });
      },
      " within the filters");
  narrow(
      *this, [&](const Share& share) { return share.bytes <= device_of(share).bytes; },
      " with that much memory");
  narrow(
      *this, [&](const Share& share) { return pool.offers(device_of(share)); },
      " to offer, the rest being drained or faulty");
  if (who.quota == 0 || count == 0 || !obstacle.empty()) return;
  std::erase_if(candidates, [&](const Share& share) { return share.bytes > who.quota / count; });
  if (candidates.size() < count)
    obstacle = text("that is more than the token's quota of ", who.quota / kMib, " MiB");
}

}  // namespace rgpu::pool
