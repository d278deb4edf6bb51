// The connections that rgpud holds, and the limits on them.
#pragma once

#include <map>

#include "proto/control/connection.hpp"
#include "proto/wire/build_id.hpp"
#include "server/state/audit.hpp"

namespace rgpu::daemon {

class Peers;

// If one of its connection's handlers throws, it is refused with that reason. It lasts until after
// the callback in which it is closed.
class Peer {
 public:
  Peer(Peers& peers, control::Loop& loop, Fd socket);
  Peer(const Peer&) = delete;
  ~Peer() { connection_->close(); }

  const std::string& name() const { return name_; }
  control::Connection& connection() { return *connection_; }

  // Refuses the peer unless cancel_deadline() comes first.
  void set_deadline(std::chrono::seconds limit, const char* what);
  void cancel_deadline() { timer_.cancel(); }

  // Its handshake is over. Throws if the server, or the tenant, has too many connections.
  void establish(const std::string& tenant, bool has_token);

  // Says the words to the peer, and closes. A refusal is logged too.
  void dismiss(const std::string& words);
  void refuse(const std::string& reason);

  // Closes rgpud's descriptor without ending the connection, which a worker may now hold.
  void close();

  Preamble preamble;
  BuildId build;               // if one has followed the preamble
  control::Callback on_close;  // called once
  std::string link_failure;    // if that is why

 private:
  friend class Peers;

  Peers& peers_;
  std::shared_ptr<control::Connection> connection_;
  control::Timer timer_;
  std::string name_;
  std::string origin_;  // its address without the port, or its user
  std::optional<std::string> tenant_;
  std::uint64_t number_ = 0;
  bool is_leaving_ = false;
  bool is_closed_ = false;
};

class Peers {
 public:
  Peers(control::Loop& loop, state::Audit& audit) : loop_(loop), audit_(audit), summary_(loop) {}

  // It has 5 s for its handshake. If too many are at that, the oldest from the origin that has the
  // most is dropped.
  Peer& add(Fd socket);

  std::uint64_t refusals() const { return refusals_; }

 private:
  friend class Peer;

  void leave_handshake(const Peer& peer);
  void remove(Peer& peer);
  void note_refusal(const Peer& peer, const std::string& reason);

  control::Loop& loop_;
  state::Audit& audit_;
  std::map<std::uint64_t, std::unique_ptr<Peer>> all_;
  std::map<std::string, std::map<std::uint64_t, Peer*>> shaking_;  // by origin
  std::map<std::string, std::size_t> of_tenant_;
  std::size_t shaking_count_ = 0;
  std::size_t established_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t refusals_ = 0;
  std::uint64_t recent_refusals_ = 0;
  control::Timer summary_;
};

}  // namespace rgpu::daemon
