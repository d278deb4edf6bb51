#include "client/cli/lease/ranking.hpp"

#include <map>

#include "client/cli/run/link_choice.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/link_speed.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::cli {
namespace {

using client::Transport;

// Less than this may be no more than a busy CPU.
constexpr std::chrono::milliseconds kNoise{20};

const control::Status& status_of(const Contact& contact) {
  return contact.status() != nullptr ? *contact.status() : control::Status::default_instance();
}

bool shares_memory(const Contact& contact) {
  if (!contact.named.path.empty()) return true;
  const control::Links& links = status_of(contact).links();
  return !links.boot_id().empty() && links.boot_id() == boot_id() &&
         std::ranges::any_of(links.sockets(), [](const std::string& path) {
           try {
             return static_cast<bool>(unix_socket::connect_to(path));
           } catch (const LinkError&) {
             return false;
           }
         });
}

// The slower end's; 0 if neither knows.
std::uint32_t megabits_to(const Contact& contact) {
  const std::uint32_t near = control::link_megabits(contact.line->socket());
  const std::uint32_t far = status_of(contact).link_megabits();
  return near == 0 || far == 0 ? near + far : std::min(near, far);
}

std::uint64_t free_bytes_of(const Contact& contact) {
  std::uint64_t bytes = 0;
  for (const control::Device& device : status_of(contact).devices()) bytes += device.free_bytes();
  return bytes;
}

// Keeps those whose measure is as good as the least one.
template <class Measure, class IsWorse = std::greater<>>
auto narrow(std::vector<Contact*>& offers, Measure measure, IsWorse is_worse = {}) {
  std::map<Contact*, decltype(measure(*offers.front()))> values;
  for (Contact* offer : offers) values[offer] = measure(*offer);
  const auto least =
      std::ranges::min_element(values, {}, [](const auto& entry) { return entry.second; })->second;
  std::erase_if(offers, [&](Contact* offer) { return is_worse(values[offer], least); });
  return least;
}

std::optional<Transport> first_usable(const Contact& contact, const Options& options) {
  const control::Status& status = status_of(contact);
  for (const Transport transport : options.transports) {
    if (!why_barred(transport, status.links(), options.consent).empty()) continue;
    if (transport == Transport::kTcp ||
        (transport == Transport::kShm ? shares_memory(contact)
                                      : status.has_rdma() && control::has_rdma())) {
      return transport;
    }
  }
  return std::nullopt;
}

}  // namespace

Transport likely_link(const Contact& contact, const Options& options) {
  return first_usable(contact, options).value_or(Transport::kTcp);
}

std::string why_no_link(const Contact& contact, const Options& options) {
  std::vector<std::string> reasons;
  for (const Transport transport : options.transports) {
    const std::string words = why_barred(transport, status_of(contact).links(), options.consent);
    if (words.empty() && transport == Transport::kTcp) return {};
    if (!words.empty()) reasons.push_back(text(name_of(transport), ": ", words));
  }
  if (reasons.empty() || first_usable(contact, options)) return {};
  return "no link by " + control::joined(reasons, "; nor ");
}

Contact& best_of(std::vector<Contact*> offers, const Options& options) {
  const bool reserves = options.want.count() != 0;
  if (offers.size() == 1) return *offers.front();
  if (narrow(offers, [&](const Contact& offer) { return likely_link(offer, options); }) !=
      Transport::kShm) {
    narrow(
        offers, [](const Contact& offer) { return -std::int64_t{megabits_to(offer)}; },
        [](std::int64_t own, std::int64_t best) { return own != 0 && own > best; });
    narrow(
        offers, [](const Contact& offer) { return offer.delay; },
        [](auto own, auto best) { return own > 2 * best + kNoise; });
  }
  narrow(offers, [&](const Contact& offer) {
    return reserves ? offer.response->offer().bytes_left() : ~free_bytes_of(offer);
  });
  return **std::ranges::min_element(offers, {}, &Contact::order);
}

}  // namespace rgpu::cli
