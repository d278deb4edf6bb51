// Accepts connections, and takes each from its preamble to a lease or to a worker.
#pragma once

#include "server/daemon/leases.hpp"
#include "server/daemon/listeners.hpp"
#include "server/daemon/peer.hpp"

namespace rgpu::daemon {

class Server {
 public:
  // Throws if the address cannot or may not be listened on.
  explicit Server(const Options& options);

  // Says where it listens, and serves until SIGINT or SIGTERM.
  void run();

 private:
  using PeerPointer = std::shared_ptr<Peer>;

  void accept(Listener& listener);
  void await_signal();
  void greet(const PeerPointer& peer);
  void grant_lease(const PeerPointer& peer, Bytes message);
  void start_worker(const PeerPointer& peer);
  void pair_channel(const PeerPointer& peer);

  std::size_t peers_ = 0;  // outlives io_, which holds the peers
  asio::io_context io_{1};
  const Options& options_;
  std::optional<Tcp::endpoint> endpoint_;
  Backend backend_;
  Leases leases_{backend_};
  asio::signal_set signals_;
  std::list<Listener> listeners_;

  // Channels that wait for their process's other one, by lease and connection.
  std::map<std::pair<Key, std::uint64_t>, PeerPointer> unpaired_;
};

}  // namespace rgpu::daemon
