// Carries revocations between servers, which never talk to each other.
#pragma once

#include <list>

#include "proto/control/line.hpp"
#include "proto/control/revocations.hpp"

namespace rgpu::control {

struct CarriedRevocations {
  Revocations known;
  std::function<void(const Revocations&)> keep{};  // gets all, once more are known
};

// It reads the revocations of servers that have other ones than those carried, and then gives each
// server what it lacks. It has connections of its own, and passes over a server that makes trouble.
class RevocationRelay {
 public:
  RevocationRelay(Loop& loop, Token token, CarriedRevocations carried)
      : loop_(loop), token_(std::move(token)), carried_(std::move(carried)) {}

  // The digest is that of its last response, if it gave one.
  void add_server(const Address& address, const std::optional<std::string>& digest);

  // Once. `then` comes from the loop and may destroy this. Returns false, without it, if all agree.
  bool start(Callback then);

  bool is_token_revoked() const { return carried_.known.contains(token_.id); }

 private:
  // Servers that have the same revocations, so that only the first is read.
  struct Group {
    std::optional<std::string> digest;
    std::list<Line> lines{};
    Revocations held{};
    bool is_read = false;
  };

  void ask(Line& line, const Gossip& gossip, const std::function<void(const GossipReply&)>& then);
  void read(Group& group, std::uint64_t from);
  void give(Line& line, const std::shared_ptr<const Revocations>& lacking, std::uint64_t from);
  void advance();

  Loop& loop_;
  Token token_;
  CarriedRevocations carried_;
  std::list<Group> groups_;
  std::size_t awaited_ = 0;
  bool has_learned_ = false;
  bool is_giving_ = false;
  Callback then_;
};

}  // namespace rgpu::control
