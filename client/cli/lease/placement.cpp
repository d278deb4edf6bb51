#include "client/cli/lease/placement.hpp"

#include "client/cli/lease/ranking.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/control/filter.hpp"

namespace rgpu::cli {
namespace {

using control::Clock;
using control::counted;
using control::kMib;
using control::LeaseRequest;
using control::Offer;
using control::shown;

constexpr std::chrono::milliseconds kRetryPause{500};
constexpr std::chrono::seconds kLongestAbsence{30};

// A lease that has just ended is free only when its workers have gone.
constexpr std::chrono::milliseconds kShortestWait{300};

std::string describe(const control::Want& want) {
  if (want.count() == 0) return want.filters().empty() ? "GPUs" : "GPUs within the filters";
  std::array<char, 32> digits{};
  const std::string fraction(digits.data(),
                             std::to_chars(digits.begin(), digits.end(), want.fraction()).ptr);
  if (want.mib() != 0) return text(want.mib(), " MiB of ", counted(want.count(), "GPU"));
  return want.fraction() != 0 ? text(fraction, " of ", counted(want.count(), "GPU"))
                              : counted(want.count(), "whole GPU");
}

std::string inventory_of(const control::Status& server) {
  std::map<std::string, int> kinds;
  for (const control::Device& device : server.devices()) {
    const std::string state = state_of(device, server);
    ++kinds[text(shown(device.name()), " of ", device.bytes() / kMib, " MiB",
                 state == "ready" ? "" : ", " + state)];
  }
  std::vector<std::string> parts;
  parts.reserve(kinds.size());
  for (const auto& [kind, count] : kinds) parts.push_back(text(count, " x ", kind));
  parts.push_back("CUDA " + control::cuda_version_text(server.cuda_version()));
  if (!server.libraries().empty()) parts.push_back(libraries_of(server));
  return control::joined(parts, "; ");
}

// An address passes as its name, its number, or either with the port.
bool passes(const control::Filter& filter, const Contact& contact) {
  const Address& reached = contact.line->address();
  const std::array forms{contact.named.str(), contact.named.host, reached.str(), reached.host};
  auto as = [&](const std::string& form) {
    return form.empty() ? filter.comparison != "=" : filter.passes(form);
  };
  return filter.comparison == "=" ? std::ranges::any_of(forms, as) : std::ranges::all_of(forms, as);
}

}  // namespace

Placement::Placement(control::Loop& loop, const Options& options,
                     const std::vector<Address>& servers, Callbacks callbacks)
    : options_(options),
      callbacks_(std::move(callbacks)),
      discovery_(loop, servers, options.token()),
      retry_(loop),
      timeout_(loop) {
  discovery_.on_change = [this] { advance(); };
  discovery_.start([this](bool is_only) {
    return request(is_only && options_.address_filters.empty() ? LeaseRequest::WAIT
                                                               : LeaseRequest::SURVEY);
  });
}

Control Placement::take_lease(control::Loop& loop, const Options& options,
                              const std::vector<Address>& servers) {
  std::optional<Control> taken;
  std::string failure;
  const Placement placement(loop, options, servers,
                            {say,
                             [&](Control control) {
                               taken = std::move(control);
                               loop.stop();
                             },
                             [&](const std::string& words) {
                               failure = words;
                               loop.stop();
                             }});
  loop.run();
  if (!taken) throw std::runtime_error(failure);
  return std::move(*taken);
}

control::Request Placement::request(LeaseRequest::Manner manner) const {
  control::Request message;
  LeaseRequest& lease = *message.mutable_lease();
  lease.set_client_release(RGPU_RELEASE);
  lease.set_client_wire(kThisBuild.wire);
  lease.set_manner(manner);
  *lease.mutable_want() = options_.want;
  lease.set_owner(own_name());
  *lease.mutable_consent() = options_.consent;
  return message;
}

// Empty unless the server has responded, and never could.
std::string Placement::obstacle_of(const Contact& contact) const {
  if (!contact.response) return {};
  for (const control::Filter& filter : options_.address_filters) {
    if (!passes(filter, contact))
      return text("it does not pass the filter ", filter.key, filter.comparison, filter.value);
  }
  const control::Response& response = *contact.response;
  if (std::string words = control::wire_mismatch(response); !words.empty()) return words;
  if (std::string words = why_no_link(contact, options_); !words.empty()) return words;
  if (response.has_lease() || response.has_place() || response.offer().verdict() != Offer::NEVER)
    return {};
  return response.offer().reason().empty() ? "its answer is not an offer"
                                           : shown(response.offer().reason());
}

Placement::Standing Placement::standing_of(const Contact& contact) const {
  if (contact.trouble)
    return contact.trouble->kind == Trouble::kUnreachable && contact.line ? Standing::kAway
                                                                          : Standing::kNever;
  if (!contact.response) return Standing::kAwaited;
  if (!obstacle_of(contact).empty()) return Standing::kNever;
  if (contact.response->has_place()) return Standing::kQueued;
  return contact.response->offer().verdict() == Offer::LATER ? Standing::kLater : Standing::kNow;
}

std::vector<Contact*> Placement::with(Standing standing) {
  std::vector<Contact*> found;
  for (Contact& contact : discovery_.contacts) {
    if (standing_of(contact) == standing) found.push_back(&contact);
  }
  return found;
}

void Placement::ask(Contact& contact, LeaseRequest::Manner manner) {
  contact.response.reset();
  contact.trouble.reset();
  contact.line->ask(request(manner));
}

void Placement::advance() {
  if (is_finished_ || !discovery_.is_over()) return;
  if (trying_ != nullptr && standing_of(*trying_) == Standing::kAwaited) return;
  const std::vector<Contact*> ready = with(Standing::kNow);
  if (ready.empty()) return wait();

  const auto granted = std::ranges::find_if(
      ready, [](const Contact* contact) { return contact->response->has_lease(); });
  Contact& best = granted != ready.end() ? **granted : best_of(ready, options_);
  if (!best.response->has_lease()) {
    trying_ = &best;
    return ask(best, LeaseRequest::TRY);
  }
  is_finished_ = true;
  Control control = Control::from(std::move(best.line), best.response->lease());
  for (Contact& contact : discovery_.contacts) contact.line.reset();
  std::exchange(callbacks_.on_lease, nullptr)(std::move(control));
}

void Placement::wait() {
  // One that was there a moment ago may be restarting.
  if (trying_ != nullptr && standing_of(*trying_) == Standing::kAway) has_waited_ = true;
  trying_ = nullptr;
  const std::vector<Contact*> servers = discovery_.servers();
  // A server with another wire may have given a lease or a place all the same.
  for (Contact* contact : with(Standing::kNever)) {
    if (!contact->wire_mismatch().empty()) contact->line->close();
  }
  for (Contact* contact : with(Standing::kLater)) {
    has_waited_ = true;
    if (std::ranges::count(servers, contact) != 0) {
      ask(*contact, LeaseRequest::WAIT);
    } else {
      contact->line->close();
      contact->response.reset();
      contact->trouble = {Trouble::kRefused, "it was reached on another address too"};
    }
  }
  const bool is_queued = !with(Standing::kQueued).empty();
  has_waited_ = has_waited_ || is_queued;
  if (!has_waited_ ||
      (!is_queued && with(Standing::kAwaited).empty() && with(Standing::kAway).empty())) {
    return fail(what_the_pool_has());
  }
  if (is_queued) all_away_since_.reset();
  if (!is_queued && !all_away_since_) all_away_since_ = Clock::now();
  if (!retry_.is_set()) retry_.after(kRetryPause, [this] { try_those_away(); });
  if (options_.timeout && !timeout_.is_set()) {
    timeout_.after(std::max<Clock::duration>(*options_.timeout, kShortestWait), [this] {
      fail(text("timed out in the queue for ", describe(options_.want),
                ". Give a longer --timeout, or ask for less; `rgpu list` shows what is free"));
    });
  }
  tell_place();
}

void Placement::try_those_away() {
  if (is_finished_) return;
  if (all_away_since_ && Clock::now() > *all_away_since_ + kLongestAbsence)
    return fail(what_the_pool_has());
  for (Contact* contact : with(Standing::kAway)) {
    ask(*contact, options_.address_filters.empty() ? LeaseRequest::WAIT : LeaseRequest::SURVEY);
  }
}

void Placement::tell_place() {
  std::vector<Contact*> queued = with(Standing::kQueued);
  std::erase_if(queued,
                [](const Contact* contact) { return contact->response->place().position() == 0; });
  if (queued.empty()) return;
  const Contact& first = **std::ranges::min_element(
      queued, {}, [](const Contact* contact) { return contact->response->place().position(); });
  const control::Place& place = first.response->place();
  if (std::exchange(told_, place.position()) == place.position()) return;
  callbacks_.on_news(text("waiting for ", describe(options_.want), ": place ", place.position(),
                          " of ", place.length(), " in the queue of ", first.name(), ", where ",
                          shown(place.reason())));
}

void Placement::fail(const std::string& words) {
  if (std::exchange(is_finished_, true)) return;
  for (Contact& contact : discovery_.contacts) contact.line.reset();
  std::exchange(callbacks_.on_failure, nullptr)(words);
}

std::string Placement::what_the_pool_has() {
  const std::vector<Contact*> servers = discovery_.servers();
  if (const Contact& only = *servers.front(); servers.size() == 1) {
    if (only.trouble) return only.trouble->sentence(only.named.str());
    if (const std::string words = only.wire_mismatch(); !words.empty())
      return text(only.named.str(), ": ", words);
  }
  std::string words = text("no server can give ", describe(options_.want),
                           ". Change the request, or the servers. The pool has:");
  for (const Contact* contact : servers) {
    const control::Status* status = contact->status();
    words += text("\n  ", contact->name(), ": ",
                  contact->trouble    ? contact->trouble->cause
                  : contact->response ? obstacle_of(*contact)
                                      : "no answer",
                  status != nullptr ? text(" (", inventory_of(*status), ")") : "");
  }
  return words;
}

}  // namespace rgpu::cli
