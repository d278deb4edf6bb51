// Puts the parts of rgpud together, and gives each new connection to the one that it is for.
#pragma once

#include "server/daemon/acceptor.hpp"
#include "server/daemon/cli/options.hpp"
#include "server/daemon/control_service.hpp"
#include "server/daemon/http.hpp"
#include "server/daemon/listeners.hpp"

namespace rgpu::daemon {

// Throws if the TCP address is not one that may be listened on.
std::optional<Endpoint> choose_endpoint(const Options& options, bool has_tokens);

class Server {
 public:
  // Throws, with the remedy.
  explicit Server(const Options& options);

  // Says where it listens, and serves until SIGINT or SIGTERM. With a state folder, leases and
  // workers are then left for the next rgpud.
  void run();

 private:
  void listen();
  void run_loop();
  void start_accepting();
  void greet(Fd socket, bool is_administrator);
  void route(Peer& peer, bool is_administrator);
  Http::Page page_at(std::string_view path);
  void enforce_revocations();
  void settle();
  void tick();
  void end_all();

  const Options& options_;
  control::Loop loop_;
  control::Timer settling_{loop_};
  control::Timer ticking_{loop_};
  std::unique_ptr<state::Folder> folder_;
  std::unique_ptr<state::Tokens> tokens_;
  std::optional<Endpoint> endpoint_;
  state::Audit audit_;
  pool::Backend backend_;
  pool::Pool pool_;
  pool::Health health_;
  pool::Isolation isolation_;
  pool::Watcher watcher_{pool_, backend_};
  pool::Grants grants_{pool_, watcher_};
  pool::Workers workers_{pool_, backend_, isolation_, grants_};
  pool::Leases leases_;
  pool::Queue queue_{pool_};
  Peers peers_{loop_, audit_};
  ControlService control_service_{pool_, leases_, queue_, health_, tokens_.get()};
  ProcessAcceptor process_acceptor_{pool_, leases_, workers_};
  Http http_;

  std::list<Listener> listeners_;  // for clients
  std::string announcement_;
  std::optional<Listener> rendezvous_;
  std::optional<Listener> administrator_;
  std::optional<Listener> metrics_;

  control::Clock::time_point workers_due_;
};

}  // namespace rgpu::daemon
