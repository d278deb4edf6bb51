// rgpud's command line and configuration file.
#pragma once

#include "proto/link/address.hpp"
#include "server/pool/workers/backend.hpp"
#include "server/pool/workers/isolation.hpp"

namespace rgpu::daemon {

struct Options {
  // Exits after --help, --version or a mistake of form; throws for other mistakes.
  static Options parse(int argc, char** argv);

  // Empty if there is none.
  std::filesystem::path audit_path() const;

  bool runs_self_test() const;

  std::optional<Address> listen;
  std::string socket;  // empty unless one is named
  std::optional<Address> metrics;
  bool insecure_listen = false;
  pool::LinkPolicy links;
  std::chrono::seconds grace{30};
  pool::BackendOptions backend;
  bool no_self_test = false;

  std::string state;  // empty unless one is named
  std::string audit_log;
  std::string revoked_from;
  std::chrono::seconds idle_limit{};
  std::optional<std::uint64_t> max_workers;
  std::optional<std::uint64_t> max_pinned_bytes;
  pool::UserRange tenant_users;

  // For `rgpu run --local`: one lease, and no word about a missing GPU.
  bool is_private = false;

  // What to do in place of serving, if anything. It returns the exit status.
  std::function<int(const Options&)> task;
};

}  // namespace rgpu::daemon
