#include "server/daemon/control_service.hpp"

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/control/link_speed.hpp"
#include "proto/link/resumption.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/wire/build_id.hpp"
#include "server/common/log.hpp"
#include "server/pool/status.hpp"

namespace rgpu::daemon {
namespace {

using control::LeaseRequest;
using control::Request;
using control::Response;
using pool::Credentials;
using pool::Lease;

constexpr std::chrono::seconds kIdleConnection{30};
constexpr std::uint64_t kLongestKeep = std::uint64_t{100} * 366 * 86400;
constexpr std::size_t kMaxLeasesOfTenant = 1024;

Request parse(Bytes message) {
  Request request;
  if (!request.ParseFromArray(message.data(), static_cast<int>(message.size())) ||
      request.request_case() == Request::REQUEST_NOT_SET ||
      !LeaseRequest::Manner_IsValid(request.lease().manner())) {
    throw ProtocolError("the request is not one that rgpud " RGPU_RELEASE " knows");
  }
  return request;
}

// Of a LeaseRequest or a Join.
template <class Message>
std::string wire_mismatch_of(const Message& message) {
  return wire_mismatch(BuildId::from(message.client_wire(), message.client_release()), kThisBuild);
}

}  // namespace

void ControlService::reply(Visit& visit, Response& response) {
  response.set_server_wire(kThisBuild.wire);
  if (visit.is_secure) response.set_revocations_digest(tokens_->revocations().digest);
  visit.peer.connection().send(FrameType::kControl, bytes_in(response.SerializeAsString()));
}

void ControlService::reply_done(Visit& visit) {
  Response response;
  response.mutable_done();
  reply(visit, response);
}

ControlService::Visit& ControlService::open_visit(Peer& peer) {
  const auto visit = visits_[&peer] = std::make_shared<Visit>(Visit{peer});
  peer.on_close = [this, visit] {
    if (visit->ticket) queue_.remove(*visit->ticket);
    if (visit->hold) lose_holder(*visit);
    visits_.erase(&visit->peer);
    pool_.loop.post([visit] {});  // a caller may still be using it
  };
  return *visit;
}

// The first token may be made at any time.
void ControlService::check_token_is_not_needed() const {
  if (tokens_ != nullptr && tokens_->are_needed()) {
    throw ProtocolError("a token is needed. Give yours with --token-file or RGPU_TOKEN");
  }
}

void ControlService::serve(Peer& peer) {
  const bool is_secure = peer.preamble.greeting.purpose == Purpose::kSecureControl;
  if (!is_secure) check_token_is_not_needed();
  if (is_secure && (tokens_ == nullptr || !tokens_->are_needed())) {
    throw ProtocolError(
        "this server is in no pool, so it cannot prove that it is in the token's. Copy the "
        "pool's identity into its --state, or leave the token out");
  }
  Visit& visit = open_visit(peer);
  visit.is_secure = is_secure;
  if (is_secure) peer.connection().secure(tls::Role::kPoolServer, tokens_->tls_key());
  peer.connection().read_messages(control::Connection::Pace::kInTurns,
                                  [this, &visit](Bytes message) { answer(visit, parse(message)); });
}

const Credentials& ControlService::identify(Visit& visit, const std::string& token) {
  if (visit.has_resumed) throw ProtocolError("a connection that has resumed takes no requests");
  if (visit.who) return *visit.who;
  Credentials who;
  if (visit.is_secure) {
    const Token checked = tokens_->check(token);
    visit.token = token;
    who = {checked.tenant, checked.id, checked.quota_mib * control::kMib};
  }
  visit.peer.establish(who.tenant, who.has_token());
  pool_.counts.try_emplace(who.tenant);
  return visit.who.emplace(who);
}

void ControlService::answer(Visit& visit, const Request& request) {
  if (!visit.is_secure) check_token_is_not_needed();
  const bool takes_hold = request.has_lease() || request.has_join() || request.has_resume();
  if (takes_hold && (visit.hold || visit.ticket))
    throw ProtocolError("a connection holds one lease");
  if (request.has_resume()) return resume(visit, request.resume());
  if (request.has_gossip()) return answer_gossip(visit, request);
  const Credentials& who = identify(visit, request.token());
  if (!visit.hold && !visit.ticket) visit.peer.set_deadline(kIdleConnection, "no request came");

  if (request.has_lease()) return answer_lease(visit, request.lease(), who);
  if (request.has_keep()) return keep(visit, request.keep());
  if (request.has_join()) {
    Lease& lease = own_lease(who, request.join().id());
    if (!lease.is_kept())
      throw std::runtime_error("that lease is a running command's. Take one with rgpu request");
    if (const std::string words = wire_mismatch_of(request.join()); !words.empty())
      throw std::runtime_error(words);
    pool_.audit.note("lease_joined", {{"lease", lease.id},
                                      {"tenant", who.tenant},
                                      {"token", who.has_token() ? token_name(who.token) : ""},
                                      {"peer", visit.peer.name()}});
    return give_hold(visit, lease, request.join().consent());
  }
  if (request.has_release()) {
    leases_.end(own_lease(who, request.release().id()), "it was released");
    return reply_done(visit);
  }
  if (!request.has_look()) throw ProtocolError("only the administrator may give orders");
  Response response;
  *response.mutable_status() = status_for(visit);
  pool::add_leases(pool_, who.tenant, *response.mutable_status());
  reply(visit, response);
}

// Another tenant's is refused in the same words as one that is not there.
Lease& ControlService::own_lease(const Credentials& who, const std::string& id) const {
  Lease* lease = leases_.with_id(id);
  if (lease != nullptr && lease->who.tenant == who.tenant) return *lease;
  throw std::runtime_error(
      text("tenant ", who.tenant, " has no lease '", control::shown(id), "' here. See rgpu smi"));
}

control::Links ControlService::links_for(const Visit& visit) const {
  control::Links links = policy.links;
  for (const std::string& link : pool_.links.withheld) links.add_withheld(link);
  links.set_rdma_needs_consent(visit.is_secure && !pool_.links.trusts_fabric);
  return links;
}

control::Status ControlService::status_for(Visit& visit) {
  control::Status status = pool::status_of(pool_, queue_);
  *status.mutable_links() = links_for(visit);
  status.set_link_megabits(control::link_megabits(visit.peer.connection().socket()));
  return status;
}

void ControlService::answer_lease(Visit& visit, const LeaseRequest& request,
                                  const Credentials& who) {
  if (policy.is_private && leases_.granted() != 0) throw ProtocolError("this server is private");
  pool::Request wanted(request, who);
  wanted.match(pool_);
  if (std::string words = wire_mismatch_of(request); !words.empty())
    wanted.obstacle = std::move(words);
  const pool::Queue::Prospect prospect =
      wanted.obstacle.empty() ? queue_.consider(wanted) : pool::Queue::Prospect{};
  const LeaseRequest::Manner manner = request.manner();
  if (!prospect.shares.empty() && manner != LeaseRequest::SURVEY)
    return grant(visit, wanted, prospect.shares, request.consent());
  if (manner == LeaseRequest::NOW) throw std::runtime_error(wanted.obstacle + prospect.reason);
  if (manner == LeaseRequest::WAIT && wanted.obstacle.empty())
    return wait(visit, std::move(wanted), request.consent());
  offer(visit, wanted, prospect);
}

void ControlService::offer(Visit& visit, const pool::Request& wanted,
                           const pool::Queue::Prospect& prospect) {
  Response response;
  control::Offer& offer = *response.mutable_offer();
  offer.set_verdict(!wanted.obstacle.empty()  ? control::Offer::NEVER
                    : prospect.shares.empty() ? control::Offer::LATER
                                              : control::Offer::NOW);
  offer.set_reason(wanted.obstacle + prospect.reason);
  offer.set_bytes_left(prospect.bytes_left);
  *offer.mutable_server() = status_for(visit);
  reply(visit, response);
}

void ControlService::wait(Visit& visit, pool::Request wanted, const control::Consent& consent) {
  visit.peer.cancel_deadline();
  auto on_turn = [this, &visit, consent](const pool::Request& served,
                                         const std::vector<pool::Share>& shares) {
    visit.ticket.reset();
    try {
      grant(visit, served, shares, consent);
    } catch (const std::runtime_error& error) {
      visit.peer.refuse(error.what());
    }
  };
  auto on_obstacle = [this, &visit](const pool::Request& dropped) {
    visit.ticket.reset();
    visit.peer.set_deadline(kIdleConnection, "no request came");
    offer(visit, dropped, {});
  };
  auto on_place = [this, &visit](const control::Place& place) {
    Response response;
    *response.mutable_place() = place;
    reply(visit, response);
  };
  visit.ticket = queue_.add({std::move(wanted), on_turn, on_obstacle, on_place});
  on_place({});
}

void ControlService::grant(Visit& visit, const pool::Request& wanted,
                           const std::vector<pool::Share>& shares,
                           const control::Consent& consent) {
  // Either may have changed while it waited.
  wanted.who.has_token() ? void(tokens_->check(visit.token)) : check_token_is_not_needed();
  if (wanted.who.has_token() &&
      pool::Ledger(pool_).of(wanted.who.tenant).leases >= kMaxLeasesOfTenant) {
    throw std::runtime_error(text("tenant ", wanted.who.tenant, " has its limit of ",
                                  kMaxLeasesOfTenant, " leases here. Release some"));
  }
  if (wanted.count != 0) queue_.note_turn(wanted.who.tenant);
  give_hold(visit, leases_.grant(wanted, shares, visit.peer.name()), consent);
}

void ControlService::give_hold(Visit& visit, Lease& lease, const control::Consent& consent) {
  pool::Hold& hold = leases_.add_hold(lease, visit.who.value().token, consent);
  attach(visit, hold);
  Response response;
  control::Lease& given = *response.mutable_lease();
  given.set_key(string_of(hold.key));
  given.set_driver_version(pool_.cuda_version);
  for (const pool::Share& share : lease.shares)
    given.add_device_names(control::shown(pool_.devices[share.device].name));
  given.set_server_release(RGPU_RELEASE);
  *given.mutable_links() = links_for(visit);
  given.set_id(lease.id);
  if (hold.secret) given.set_secret(string_of(*hold.secret));
  given.set_encrypted(hold.is_encrypted);
  given.set_is_durable(pool_.folder != nullptr);
  given.set_grace_seconds(pool_.grace.count());
  given.set_reserves(lease.reserves());
  given.set_has_rdma(pool_.links.has_rdma());
  reply(visit, response);
}

void ControlService::attach(Visit& visit, pool::Hold& hold) {
  visit.peer.cancel_deadline();
  visit.hold = hold.key;
  hold.due.reset();
  hold.on_end = [&visit](const std::string& reason) {
    visit.hold.reset();
    visit.peer.dismiss(text(kNoLease, ": ", reason));
  };
  hold.on_warning = [&visit](const std::string& words) {
    control::Notice notice;
    notice.set_warning(words);
    visit.peer.connection().send(FrameType::kNotice, bytes_in(notice.SerializeAsString()));
  };
  visit.peer.connection().on_notice = [this, &visit](Bytes notice) { take_notice(visit, notice); };
}

void ControlService::take_notice(Visit& visit, Bytes message) {
  control::Notice notice;
  if (!notice.ParseFromArray(message.data(), static_cast<int>(message.size())))
    throw ProtocolError("a notice is damaged");
  if (!visit.hold) return;
  for (const std::string& mark : notice.ended())
    leases_.end_process(*visit.hold, value_in<Key>(mark));
  if (notice.stays()) stay(visit);
  if (notice.leaves()) visit.peer.close();
}

void ControlService::stay(Visit& visit) {
  visit.stays = pool_.grace.count() != 0;
  if (visit.stays) tcp::limit_silence(visit.peer.connection().socket(), pool_.grace);
}

// A connection that has timed out has had its grace period. One that is closed in good order is
// most likely that of a client that was killed.
void ControlService::lose_holder(const Visit& visit) {
  const std::string& cause = visit.peer.link_failure;
  const bool was_cut = cause == errno_text(ECONNRESET) || cause == errno_text(ECONNABORTED);
  if (!visit.stays || !(was_cut || cause == kConnectionClosed))
    return leases_.drop_hold(*visit.hold);
  leases_.suspend_hold(*visit.hold, was_cut ? pool_.grace : std::min(pool_.grace, kBriefGrace));
}

void ControlService::keep(Visit& visit, const control::Keep& request) {
  Lease* lease = visit.hold ? leases_.with_key(*visit.hold) : nullptr;
  if (lease == nullptr) throw ProtocolError("the connection has no lease to keep");
  if (!lease->reserves()) throw ProtocolError("a lease that reserves nothing is not kept");
  leases_.keep(*lease, std::chrono::seconds(
                           std::clamp<std::uint64_t>(request.idle_seconds(), 1, kLongestKeep)));
  reply_done(visit);
}

// The hold's secret stands for the token, which may have expired since.
void ControlService::resume(Visit& visit, const control::Resume& request) {
  const auto key = value_in<Key>(request.key());
  Lease* lease = leases_.with_key(key);
  pool::Hold* hold = lease != nullptr ? &lease->holds.at(key) : nullptr;
  if (hold == nullptr ||
      !same_secret(bytes_in(request.secret()), hold->secret ? bytes_of(*hold->secret) : Bytes())) {
    return visit.peer.dismiss("the lease has ended while the server was out of reach");
  }
  visit.peer.establish(lease->who.tenant, lease->who.has_token());
  visit.who = Credentials{lease->who.tenant, hold->token};
  visit.has_resumed = true;
  const auto earlier =
      std::ranges::find_if(visits_, [&](const auto& entry) { return entry.second->hold == key; });
  if (earlier != visits_.end()) {
    earlier->second->hold.reset();
    earlier->second->peer.close();
  }
  attach(visit, *hold);
  if (request.stays()) stay(visit);
  reply_done(visit);
}

void ControlService::answer_gossip(Visit& visit, const Request& request) {
  if (!visit.is_secure) throw ProtocolError("this server has no tokens to revoke");
  if (!std::exchange(visit.may_gossip, true)) tokens_->authenticate(request.token());
  const control::Gossip& gossip = request.gossip();
  Response response;
  control::GossipReply& answer = *response.mutable_gossip_reply();
  if (!gossip.given().empty())
    answer.set_failure(
        revoke(tokens_->ids_of(control::unpacked(gossip.given())), visit.peer.name()));
  if (gossip.has_wanted_from()) {
    answer.set_wanted(control::packed(tokens_->revocations().all, gossip.wanted_from(),
                                      control::kRevocationsInPage));
  }
  reply(visit, response);
}

std::string ControlService::revoke(const state::TokenIds& ids, const std::string& source) {
  for (const std::uint64_t id : ids) {
    if (tokens_->revoked().contains(id)) continue;
    log::info("token ", token_name(id), " is revoked, as told by ", source);
    pool_.audit.note("token_revoked", {{"token", token_name(id)}, {"peer", source}});
  }
  std::string failure;
  try {
    tokens_->revoked().add(ids);
  } catch (const std::runtime_error& error) {
    failure = text("revocations will not outlast a restart: ", error.what());
    if (pool_.warnings.try_emplace("revoked", failure).second) log::warn(failure);
  }
  enforce_revocations();
  return failure;
}

void ControlService::enforce_revocations() {
  if (tokens_ == nullptr) return;
  std::map<std::uint64_t, bool> known{{0, false}};
  auto is_revoked = [&](std::uint64_t token) {
    const auto [entry, is_new] = known.try_emplace(token);
    if (is_new) entry->second = tokens_->revoked().contains(token);
    return entry->second;
  };
  auto reason_for = [](const Credentials& who) {
    return text("the token ", token_name(who.token), kIsRevoked);
  };
  for (auto& [number, lease] : pool_.leases) {
    if (is_revoked(lease.who.token)) leases_.end(lease, reason_for(lease.who));
  }
  for (const auto& [peer, visit] : std::map(visits_)) {
    if (visit->who && is_revoked(visit->who->token)) visit->peer.refuse(reason_for(*visit->who));
  }
  // A hold on another token's lease may have no connection, after a break or a restart.
  std::vector<Key> orphans;
  for (const auto& [number, lease] : pool_.leases) {
    for (const auto& [key, hold] : lease.holds) {
      if (is_revoked(hold.token)) orphans.push_back(key);
    }
  }
  for (const Key& key : orphans) leases_.drop_hold(key);
}

void ControlService::serve_administrator(Peer& peer) {
  const uid_t user = unix_socket::peer_of(peer.connection().socket()).uid;
  if (user != 0 && user != geteuid())
    throw ProtocolError("only root and rgpud's own user may give orders");
  Visit& visit = open_visit(peer);
  peer.connection().read_messages(
      control::Connection::Pace::kInTurns,
      [this, &visit](Bytes message) { obey(visit, parse(message).order()); });
}

void ControlService::obey(Visit& visit, const control::Order& order) {
  visit.peer.cancel_deadline();
  auto report = [this, weak = std::weak_ptr(visits_.at(&visit.peer))] {
    const auto waiting = weak.lock();
    if (!waiting) return;
    Response response;
    *response.mutable_status() = status_for(*waiting);
    pool::add_leases(pool_, {}, *response.mutable_status());
    reply(*waiting, response);
  };
  const std::string& subject = order.subject();
  try {
    if (order.kind() == control::Order::UNDRAIN) return health_.undrain(subject, report);
    if (order.kind() == control::Order::DRAIN) health_.drain(subject);
    if (order.kind() == control::Order::READ_TOKENS) enforce_revocations();
    if (order.kind() == control::Order::END_LEASE)
      leases_.end(leases_.called(subject), "the administrator ended it");
    report();
  } catch (const std::invalid_argument& mistake) {
    visit.peer.dismiss(mistake.what());
  }
}

}  // namespace rgpu::daemon
