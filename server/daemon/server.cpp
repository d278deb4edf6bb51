#include "server/daemon/server.hpp"

#include <sys/wait.h>

#include <csignal>

#include "proto/base/random.hpp"
#include "proto/base/system_file.hpp"
#include "proto/control/cli/words.hpp"
#include "server/common/log.hpp"
#include "server/common/places.hpp"
#include "server/daemon/metrics.hpp"

namespace rgpu::daemon {
namespace {

using control::Clock;
using std::chrono::milliseconds;

constexpr milliseconds kTick{500};
constexpr milliseconds kWorkersPatience{2000};

void check_greeting(const Greeting& greeting) {
  if (greeting.magic != Greeting{}.magic) throw ProtocolError("this is not rgpu's protocol");
  const auto [magic, form, purpose, tie] = greeting;
  if (form != PreambleForm::kAlone && form != PreambleForm::kWithBuildId) {
    throw ProtocolError(text("rgpud ", kThisBuild.str(), " knows no preamble of form ", form,
                             ". Install the same build of rgpu on the client and the server"));
  }
  const bool can_last =
      purpose == Purpose::kCommands || purpose == Purpose::kSide || purpose == Purpose::kVerbs;
  if (purpose < Purpose::kControl || purpose > Purpose::kSecureControl ||
      tie > (can_last ? Tie::kReturning : Tie::kOnce)) {
    throw ProtocolError(text("there is no channel of kind ",
                             static_cast<int>(tie) << 8 | static_cast<int>(purpose)));
  }
}

std::unique_ptr<state::Folder> occupy(const std::string& path) {
  if (path.empty()) return nullptr;
  tls::load(parts_folder() / tls::kModuleFile);
  auto folder = std::make_unique<state::Folder>(path, state::Folder::IfAbsent::kMake);
  folder->occupy();
  return folder;
}

// Without tokens there is one tenant, which has no limit unless a flag gives it one.
std::array<pool::Limits, 2> limits_of(const Options& options) {
  constexpr std::uint64_t kWorkers = 256;
  const std::uint64_t memory = std::uint64_t{kPageBytes} * sysconf(_SC_PHYS_PAGES);
  return {pool::Limits{options.max_workers.value_or(0), options.max_pinned_bytes.value_or(0)},
          pool::Limits{options.max_workers.value_or(kWorkers),
                       options.max_pinned_bytes.value_or(memory / 4)}};
}

}  // namespace

std::optional<Endpoint> choose_endpoint(const Options& options, bool has_tokens) {
  if (!options.listen) return std::nullopt;
  Endpoint endpoint(*options.listen, "--listen");
  if (!endpoint.is_loopback() && !options.insecure_listen && !has_tokens) {
    throw std::runtime_error(text(options.listen->str(),
                                  " is not a loopback address, and rgpud has no tokens: whoever "
                                  "reaches it could run code here. "
                                  "Make one with `rgpud token create --state DIR`, or on a network "
                                  "that you trust add --insecure-listen"));
  }
  return endpoint;
}

Server::Server(const Options& options)
    : options_(options),
      folder_(occupy(options.state)),
      tokens_(folder_ ? std::make_unique<state::Tokens>(*folder_) : nullptr),
      endpoint_(choose_endpoint(options, tokens_ && tokens_->are_needed())),
      audit_(options.audit_path()),
      backend_(options.backend, folder_.get()),
      pool_{.loop = loop_,
            .folder = folder_.get(),
            .audit = audit_,
            .limits = limits_of(options),
            .devices = backend_.devices(),
            .cuda_version = backend_.cuda_version(),
            .grace = options.grace,
            .links = options.links,
            .changed = [this] { settling_.after({}, [this] { settle(); }); }},
      health_(pool_, backend_, options.runs_self_test()),
      isolation_(pool_, options.tenant_users),
      leases_(pool_, options.idle_limit),
      http_(loop_, [this](std::string_view path) { return page_at(path); }) {
  control_service_.policy.is_private = options.is_private;
  watcher_.on_readings = [this] { health_.judge_readings(); };
  health_.test_user = [this] { return isolation_.sample_user(); };
  if (tokens_ && tokens_->are_needed()) {
    if (tokens_->close_identity_to_others())
      log::warn(
          "every user could read the pool's identity, which now has mode 600. Replace it if one "
          "may have");
    isolation_.look_at_host();
    for (const auto& tenant : folder_->record().tenants()) pool_.counts.try_emplace(tenant.name());
  } else {
    pool_.counts.try_emplace(state::kDefaultTenant);
  }
  loop_.on_signals({SIGINT, SIGTERM, SIGCHLD},
                   [this](int signal) { signal == SIGCHLD ? backend_.reap() : loop_.stop(); });
  listen();
}

// Like a loopback port, --socket is open to every user. Its folder can keep them out. Beside a TCP
// address goes an abstract socket, by which clients in the same network namespace get shared
// memory.
void Server::listen() {
  if (endpoint_) listeners_.emplace_back(loop_, *endpoint_);
  try {
    if (!options_.socket.empty()) listeners_.emplace_back(loop_, options_.socket, 0666);
  } catch (const LinkError& error) {
    throw std::runtime_error(
        text("cannot listen on unix:", options_.socket, ": ", error.what(),
             ". Give --socket an unused path in a folder that you may write to"));
  }
  for (const Listener& listener : listeners_)
    announcement_ += text("listening on ", listener.address().str(), "\n");
  try {
    const std::uint64_t name = folder_ ? folder_->place() : random_value<std::uint64_t>();
    if (endpoint_ && pool_.links.offers("shm"))
      listeners_.emplace_back(loop_, "@rgpud-" + hex(name), 0);
  } catch (const LinkError& error) {
    log::warn("cannot make an abstract socket (", error.what(),
              "), so shared memory needs --socket");
  }
  control_service_.policy.links.set_boot_id(boot_id());
  // The abstract one first: in another container the path may lead to another server.
  for (auto next = listeners_.rbegin(); next != listeners_.rend(); ++next) {
    if (!next->address().path.empty())
      control_service_.policy.links.add_sockets(next->address().path);
  }
  if (options_.metrics) {
    metrics_.emplace(loop_, Endpoint(*options_.metrics, "--metrics"));
    announcement_ += text("metrics on ", metrics_->address().str(), "\n");
  }
  if (!folder_) return;
  try {
    administrator_.emplace(loop_, folder_->admin_socket(), 0600);
  } catch (const LinkError& error) {
    throw std::runtime_error(text("cannot listen on ", folder_->admin_socket().string(), ": ",
                                  error.what(), ". Give --state a folder on a local disk"));
  }
  try {
    rendezvous_.emplace(loop_, workers_.rendezvous(), 0);
  } catch (const LinkError& error) {
    log::warn(pool_.warnings["rendezvous"] =
                  text("earlier workers cannot come back to ", workers_.rendezvous(), ": ",
                       error.what(), ". End the process that has that socket, and restart rgpud"));
  }
}

// A self-test takes memory, which on a device with leases may be theirs.
void Server::run() {
  for (const pool::Device& device : pool_.devices) log::info("serving ", device.name);
  audit_.note("started", {{"release", RGPU_RELEASE}});
  if (rendezvous_)
    rendezvous_->accept([this](Fd socket) { workers_.take_over(std::move(socket)); });
  workers_due_ = Clock::now() + kWorkersPatience;
  enforce_revocations();
  std::vector<std::uint32_t> unused;
  for (const pool::Device& device : pool_.devices) {
    const bool is_leased = std::ranges::any_of(pool_.leases, [&](const auto& entry) {
      return std::ranges::count(entry.second.shares, device.index, &pool::Share::device) != 0;
    });
    if (!is_leased && device.fault.empty()) unused.push_back(device.index);
  }
  watcher_.start();
  watcher_.measure([this, unused] { health_.test(unused, [this] { start_accepting(); }); });
  run_loop();
  if (!folder_) end_all();
  audit_.note("stopped", {});
}

// Once it serves, a lack of processes or descriptors is no reason to stop.
void Server::run_loop() {
  for (;;) {
    try {
      return loop_.run();
    } catch (const std::runtime_error& error) {
      if (!ticking_.is_set()) throw;
      log::warn(error.what());
    }
  }
}

void Server::start_accepting() {
  for (Listener& listener : listeners_)
    listener.accept([this](Fd socket) { greet(std::move(socket), false); });
  if (administrator_) administrator_->accept([this](Fd socket) { greet(std::move(socket), true); });
  if (metrics_) metrics_->accept([this](Fd socket) { http_.serve(std::move(socket)); });
  leases_.await_clients();
  tick();
  std::fputs(announcement_.c_str(), stdout);
  std::fflush(stdout);
}

// Only the preamble is read: what follows it on a process's channel is for the worker.
void Server::greet(Fd socket, bool is_administrator) {
  Peer& peer = peers_.add(std::move(socket));
  peer.connection().read(sizeof(Greeting), [this, &peer, is_administrator](Bytes greeting) {
    peer.preamble.greeting = Reader(greeting).get<Greeting>();
    check_greeting(peer.preamble.greeting);
    peer.connection().read(
        sizeof(Preamble) - sizeof(Greeting), [this, &peer, is_administrator](Bytes rest) {
          std::memcpy(reinterpret_cast<std::byte*>(&peer.preamble) + sizeof(Greeting), rest.data(),
                      rest.size());
          if (peer.preamble.greeting.form == PreambleForm::kAlone)
            return route(peer, is_administrator);
          peer.connection().read(sizeof(BuildId), [this, &peer, is_administrator](Bytes build) {
            peer.build = Reader(build).get<BuildId>();
            route(peer, is_administrator);
          });
        });
  });
}

void Server::route(Peer& peer, bool is_administrator) {
  const Purpose purpose = peer.preamble.greeting.purpose;
  if (is_administrator) return control_service_.serve_administrator(peer);
  purpose == Purpose::kControl || purpose == Purpose::kSecureControl
      ? control_service_.serve(peer)
      : process_acceptor_.admit(peer);
}

Http::Page Server::page_at(std::string_view path) {
  if (path == "/metrics") {
    workers_.look_in();
    return {"200 OK", metrics_of(pool_, queue_, peers_.refusals())};
  }
  if (path != "/healthz") return {"404 Not Found", "there are /metrics and /healthz\n"};
  if (std::ranges::any_of(pool_.devices,
                          [this](const pool::Device& device) { return pool_.offers(device); }))
    return {"200 OK", "ok\n"};
  return {"503 Service Unavailable",
          pool_.is_drained ? "drained\n" : "every GPU is drained or faulty\n"};
}

void Server::enforce_revocations() {
  if (options_.revoked_from.empty()) return control_service_.enforce_revocations();
  state::TokenIds ids = state::ids_in(options_.revoked_from);
  std::erase_if(ids, [this](std::uint64_t id) { return tokens_->revoked().contains(id); });
  control_service_.revoke(ids, options_.revoked_from);
}

void Server::settle() {
  workers_.look_in();
  leases_.collect();
  grants_.is_paused = queue_.is_paused = Clock::now() < workers_due_ && !workers_.are_all_back();
  grants_.retry();
  queue_.serve();
}

// Workers free memory without a word, so the queue is looked at here too.
void Server::tick() {
  ticking_.after(kTick, [this] { tick(); });
  settle();
  enforce_revocations();
  leases_.tick();
  watcher_.tick();
}

void Server::end_all() {
  for (auto& [number, lease] : pool_.leases) leases_.end(lease, {});
  for (const auto& [number, lease] : pool_.leases) {
    for (const pool::Worker& worker : lease.workers) {
      while (waitpid(worker.pid, nullptr, 0) < 0 && errno == EINTR) {
      }
    }
  }
}

}  // namespace rgpu::daemon
