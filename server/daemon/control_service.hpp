// Answers the requests of control connections (control.proto).
#pragma once

#include "server/daemon/peer.hpp"
#include "server/pool/health.hpp"
#include "server/pool/leases.hpp"
#include "server/pool/queue.hpp"

namespace rgpu::daemon {

class ControlService {
 public:
  struct Policy {
    bool is_private = false;
    control::Links links{};
  };

  // `tokens` is null without a state folder.
  ControlService(pool::Pool& pool, pool::Leases& leases, pool::Queue& queue, pool::Health& health,
                 state::Tokens* tokens)
      : pool_(pool), leases_(leases), queue_(queue), health_(health), tokens_(tokens) {}

  // Its preamble has been read. These two throw the reason to refuse it.
  void serve(Peer& peer);
  void serve_administrator(Peer& peer);

  // Ends the leases and the connections of tokens that are revoked.
  void enforce_revocations();

  // Needs a state folder. Returns why they could not be stored, if so; they count all the same.
  std::string revoke(const state::TokenIds& ids, const std::string& source);

  Policy policy;

 private:
  struct Visit {
    Peer& peer;
    bool is_secure = false;
    bool has_resumed = false;
    bool may_gossip = false;
    bool stays = false;  // its hold outlasts the connection
    std::string token{};
    std::optional<pool::Credentials> who{};
    std::optional<Key> hold{};
    std::optional<pool::Queue::Ticket> ticket{};
  };

  void reply(Visit& visit, control::Response& response);
  void reply_done(Visit& visit);
  void check_token_is_not_needed() const;
  Visit& open_visit(Peer& peer);
  void answer(Visit& visit, const control::Request& request);
  const pool::Credentials& identify(Visit& visit, const std::string& token);
  void answer_lease(Visit& visit, const control::LeaseRequest& request,
                    const pool::Credentials& who);
  void wait(Visit& visit, pool::Request wanted, const control::Consent& consent);
  void grant(Visit& visit, const pool::Request& wanted, const std::vector<pool::Share>& shares,
             const control::Consent& consent);
  void give_hold(Visit& visit, pool::Lease& lease, const control::Consent& consent);
  void attach(Visit& visit, pool::Hold& hold);
  void take_notice(Visit& visit, Bytes message);
  void stay(Visit& visit);
  void lose_holder(const Visit& visit);
  void offer(Visit& visit, const pool::Request& wanted, const pool::Queue::Prospect& prospect);
  void keep(Visit& visit, const control::Keep& request);
  void resume(Visit& visit, const control::Resume& request);
  void answer_gossip(Visit& visit, const control::Request& request);
  pool::Lease& own_lease(const pool::Credentials& who, const std::string& id) const;
  control::Links links_for(const Visit& visit) const;
  control::Status status_for(Visit& visit);
  void obey(Visit& visit, const control::Order& order);

  pool::Pool& pool_;
  pool::Leases& leases_;
  pool::Queue& queue_;
  pool::Health& health_;
  state::Tokens* tokens_;
  std::map<const Peer*, std::shared_ptr<Visit>> visits_;
};

}  // namespace rgpu::daemon
