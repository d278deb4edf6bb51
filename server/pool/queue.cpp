#include "server/pool/queue.hpp"

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::pool {
namespace {

// So that a long queue is not written to for each lease that ends.
constexpr std::chrono::milliseconds kTellingPause{200};

}  // namespace

std::vector<Queue::Ticket> Queue::in_order() const {
  std::map<std::string_view, std::uint64_t> rounds;
  std::vector<std::tuple<std::uint64_t, std::uint64_t, Ticket>> ranks;
  for (const auto& [ticket, entry] : entries_) {
    const std::string& tenant = entry.waiter.wanted.who.tenant;
    const auto turn = last_turn_.find(tenant);
    ranks.emplace_back(rounds[tenant]++, turn != last_turn_.end() ? turn->second : 0, ticket);
  }
  std::ranges::sort(ranks);
  std::vector<Ticket> tickets(ranks.size());
  std::ranges::transform(ranks, tickets.begin(),
                         [](const auto& rank) { return std::get<2>(rank); });
  return tickets;
}

Queue::Prospect Queue::fit(const Request& wanted, const Ledger& ledger, Claims& claims) const {
  if (wanted.count == 0) {
    std::vector<Share> open = wanted.candidates;
    std::erase_if(open, [&](const Share& share) { return ledger.is_closed(share.device); });
    return {open, 0, open.empty() ? "its GPUs take one process each, and are in use" : ""};
  }
  if (is_paused) return {{}, 0, "the server is starting"};

  // First those that fit, the tightest first, and then the others by how little they lack.
  auto rank = [&](const Share& share) {
    const std::uint64_t free = ledger.free_on(share.device);
    const bool lacks = free < share.bytes;
    return std::tuple(claims.devices.contains(share.device), lacks,
                      lacks ? share.bytes - free : free - share.bytes, share.device);
  };
  std::vector<Share> chosen = wanted.candidates;
  std::ranges::sort(chosen, {}, rank);
  chosen.resize(wanted.count);

  Prospect prospect;
  std::uint64_t bytes = 0;
  for (const Share& share : chosen) {
    const auto [is_claimed, lacks, left, device] = rank(share);
    if (is_claimed && prospect.reason.empty()) prospect.reason = "others are in front";
    if (lacks) prospect.reason = "too little memory is free";
    prospect.bytes_left += left;
    bytes += share.bytes;
  }
  if (bytes > ledger.quota_left(wanted.who) || claims.tenants.contains(wanted.who.tenant)) {
    claims.tenants.insert(wanted.who.tenant);
    return {{}, 0, "the tenant's quota is in use"};
  }
  if (prospect.reason.empty()) {
    std::ranges::sort(chosen, {}, &Share::device);
    prospect.shares = std::move(chosen);
  } else {
    for (const Share& share : chosen) claims.devices.insert(share.device);
  }
  return prospect;
}

Queue::Prospect Queue::consider(const Request& wanted) {
  Claims claims;
  if (wanted.count != 0) {
    serve();
    take_back_spare(pool_);
  }
  const Ledger ledger(pool_);
  for (const Ticket ticket : in_order()) fit(entries_.at(ticket).waiter.wanted, ledger, claims);
  return fit(wanted, ledger, claims);
}

Queue::Ticket Queue::add(Waiter waiter) {
  entries_.emplace(++tickets_, Entry{std::move(waiter)});
  pool_.changed();
  return tickets_;
}

void Queue::remove(Ticket ticket) {
  if (entries_.erase(ticket) != 0) pool_.changed();
}

bool Queue::serve_one() {
  const Ledger ledger(pool_);
  Claims claims;
  for (const Ticket ticket : in_order()) {
    Entry& entry = entries_.at(ticket);
    Prospect prospect = fit(entry.waiter.wanted, ledger, claims);
    entry.reason = std::move(prospect.reason);
    if (prospect.shares.empty()) continue;
    const Entry served = std::move(entries_.extract(ticket).mapped());
    pool_.counts[served.waiter.wanted.who.tenant].waited += Clock::now() - served.since;
    served.waiter.on_turn(served.waiter.wanted, prospect.shares);
    return true;
  }
  return false;
}

void Queue::drop_hopeless() {
  std::vector<bool> offered;
  for (const Device& device : pool_.devices) offered.push_back(pool_.offers(device));
  if (std::exchange(offered_, offered) == offered) return;
  for (const Ticket ticket : in_order()) {
    Request& wanted = entries_.at(ticket).waiter.wanted;
    wanted.match(pool_);
    if (wanted.obstacle.empty()) continue;
    const Waiter dropped = std::move(entries_.extract(ticket).mapped().waiter);
    dropped.on_obstacle(dropped.wanted);
  }
}

void Queue::serve() {
  drop_hopeless();
  if (entries_.empty()) return;
  take_back_spare(pool_);
  while (serve_one()) {
  }
  if (!telling_.is_set()) telling_.after(kTellingPause, [this] { tell_places(); });
}

void Queue::tell_places() {
  control::Place place;
  place.set_length(entries_.size());
  for (const Ticket ticket : in_order()) {
    Entry& entry = entries_.at(ticket);
    place.set_position(place.position() + 1);
    place.set_reason(entry.reason);
    if (entry.reason.empty()) continue;  // it has not been looked at yet
    if (std::exchange(entry.told, place.position()) != place.position())
      entry.waiter.on_place(place);
  }
}

std::size_t Queue::size_of(const std::string& tenant) const {
  return std::ranges::count_if(
      entries_, [&](const auto& entry) { return entry.second.waiter.wanted.who.tenant == tenant; });
}

}  // namespace rgpu::pool
