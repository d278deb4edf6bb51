// The command line of `rgpu`.
#pragma once

#include <chrono>

#include "client/cli/container/engine.hpp"
#include "client/cli/pool/token_source.hpp"
#include "client/connection/transport.hpp"
#include "generated/control.pb.h"
#include "proto/control/filter.hpp"
#include "proto/link/address.hpp"

namespace rgpu::cli {

// rgpu's own failure, as env and timeout report theirs. 126 and 127 are as in a shell.
inline constexpr int kExitFailure = 125;

enum class Action {
  kRun,
  kClient,
  kNetPerf,
  kRequest,
  kRelease,
  kList,
  kSmi,
  kHealth,
  kCoverage,
  kContainer,
  kDoctor
};

// What `rgpu container` can print in place of starting anything.
enum class Recipe { kNone, kDockerfile, kCdi };

struct Options {
  // Exits after --help, --version or a mistake of form; throws for other mistakes.
  static Options parse(int argc, char** argv);

  bool names_servers() const { return server || server_list || config; }

  // These two read files, and throw std::invalid_argument. With --local there is no token.
  std::vector<Address> servers() const;
  std::optional<Token> token() const;

  const TokenSource& token_source() const { return token_source_; }
  Fd hide_token() const;  // see TokenSource::hide()

  Action action{};
  bool as_json = false;
  bool is_local = false;
  bool names_device = false;  // among the server's flags
  bool is_lazy = false;
  bool no_audit = false;

  std::optional<Address> server;
  std::optional<std::string> server_list;
  std::optional<std::string> config;
  std::optional<std::string> token_file;
  std::vector<std::string> server_flags;

  control::Want want;
  std::vector<control::Filter> address_filters;  // which servers are not sent
  std::optional<std::chrono::milliseconds> timeout;
  std::chrono::seconds idle_timeout = std::chrono::hours(1);
  std::string lease;  // empty unless one is named

  std::vector<client::Transport> transports = client::parse_transports("auto");
  control::Consent consent;
  std::string rdma_port;
  std::string stats;
  std::string trace;
  bool profiles = false;
  bool lists_waits = false;

  std::optional<Engine> engine;
  std::vector<std::string> engine_arguments;
  std::string image;
  std::vector<std::string> passed_flags;  // for the rgpu inside the container
  Recipe recipe = Recipe::kNone;
  bool only_prints = false;
  bool is_contained = false;  // this is that rgpu
  std::string program;        // for the doctor

  // For net-perf the command is a program of ours, which has the shim built in.
  std::vector<std::string> command;

 private:
  TokenSource token_source_{std::nullopt};
};

}  // namespace rgpu::cli
