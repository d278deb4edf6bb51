// The groups of flags that rgpu's commands share. It is a header because CLI11 is slow to compile,
// and options.cpp has it already.
#pragma once

#include <filesystem>

#include "client/cli/options.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/described.hpp"

namespace rgpu::cli {

// NaN unless all of it is a number.
inline double decimal_in(const std::string& words) {
  double number = 0;
  const char* end = words.data() + words.size();
  const auto parsed = std::from_chars(words.data(), end, number);
  return parsed.ec == std::errc() && parsed.ptr == end ? number
                                                       : std::numeric_limits<double>::quiet_NaN();
}

inline void add_want_flags(CLI::App& command, Options& options) {
  using control::add_flag_with_value;
  using control::parse_count;
  control::Want& want = options.want;
  add_flag_with_value(
      command, "-n,--num_gpus,--num-gpus", "COUNT",
      "Reserve this many GPUs of one server; whole, unless -p or -m is given",
      [&](const std::string& words) { want.set_count(parse_count("-n", words, 1, 1 << 16)); });
  auto* part = add_flag_with_value(
      command, "-p,--partial", "FRACTION", "Reserve this part of each GPU's memory",
      [&](const std::string& words) {
        want.set_fraction(decimal_in(words));
        if (want.fraction() > 0 && want.fraction() <= 1) return;
        throw std::invalid_argument(
            text("-p takes a fraction above 0 and at most 1, such as 0.25, not '", words, "'"));
      });
  add_flag_with_value(command, "-m,--memory", "MB", "Reserve this many MiB of each GPU",
                      [&](const std::string& words) {
                        want.set_mib(parse_count("-m", words, 1, control::kMaxMib));
                      })
      ->excludes(part);
  command.add_option("--filter", "Use only servers and GPUs for which this holds; may be repeated")
      ->type_name("KEY=VALUE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& words) {
        const auto filter = control::Filter::parse(words);
        filter.key == control::kAddressKey ? options.address_filters.push_back(filter)
                                           : want.add_filters(words);
      });
  add_flag_with_value(
      command, "--timeout", "SECONDS", "Give up after this long in the queue (default: never)",
      [&](const std::string& words) {
        const double seconds = decimal_in(words);
        options.timeout = seconds >= 0 && seconds < 1e9
                              ? std::chrono::milliseconds(std::llround(seconds * 1000))
                              : control::parse_duration("--timeout", words);
      });
}

inline void add_lease_flag(CLI::App& command, Options& options) {
  control::add_flag_with_value(
      command, "--lease", "ID",
      "The one that rgpu request printed; not needed if you hold only one",
      [&](const std::string& id) {
        if (id.empty())
          throw std::invalid_argument("--lease is empty. Give it what rgpu request printed");
        options.lease = id;
      });
}

inline void add_pool_flags(CLI::App& command, Options& options) {
  using control::add_flag_with_value;
  add_flag_with_value(command, "--server", "HOST:PORT|unix:PATH", "Use the rgpud at this address",
                      [&](const std::string& words) {
                        // The command may change its directory.
                        std::string& path = options.server.emplace(Address::parse(words)).path;
                        if (!path.empty() && !path.starts_with('@'))
                          path = std::filesystem::absolute(path);
                      });
  add_flag_with_value(command, "-l,--server_list,--server-list", "LIST",
                      "Ask these servers: HOST[:PORT], with , or ; between them",
                      [&](const std::string& list) { options.server_list = list; });
  add_flag_with_value(command, "--config", "FILE", "Ask the servers of this servers.conf",
                      [&](const std::string& path) { options.config = path; });
  add_flag_with_value(command, "--token-file", "FILE",
                      "The file that has your token (default: the token in RGPU_TOKEN, or the file "
                      "in RGPU_TOKEN_FILE)",
                      [&](const std::string& path) { options.token_file = path; });
}

inline void add_link_flags(CLI::App& command, Options& options) {
  control::add_flag_with_value(
      command, "--transport", "auto|LIST",
      "The link: auto, or any of shm, rdma and tcp in the order to try. To name rdma is to accept "
      "that it is not encrypted",
      [&](const std::string& words) {
        options.transports = client::parse_transports(words);
        options.consent.set_plain_rdma(
            words != "auto" &&
            std::ranges::count(options.transports, client::Transport::kRdma) != 0);
      });
  command
      .add_option("--rdma-device", options.rdma_port,
                  "The RDMA port, or its network interface (default: by the route)")
      ->type_name("DEVICE[:PORT]");
  command.add_flag_callback(
      "--insecure-data", [&] { options.consent.set_plain_tcp(true); },
      "Leave TCP data unencrypted, if the server allows that");
}

inline void add_command_flags(CLI::App& command, Options& options) {
  command
      .add_option("--stats", options.stats, "Write counts of calls and bytes to this file, as JSON")
      ->type_name("FILE");
  command.add_flag("--profile", options.profiles,
                   "At the end, print what rgpu cost the program, and how to cut that");
  command.add_flag("--profile-table", options.lists_waits,
                   "At the end, print how long each call waited for the link, and why");
  command
      .add_option("--trace", options.trace,
                  "Write those waits to this file, as a timeline for Perfetto")
      ->type_name("FILE");
  command.add_flag("--no-audit", options.no_audit,
                   "Preload rgpu's CUDA runtime, in place of selecting it through LD_AUDIT");
}

inline void add_engine_flags(CLI::App& command, Options& options) {
  control::add_flag_with_value(
      command, "--engine", "docker|podman|apptainer",
      "The container engine (default: the first of these that is installed and takes the image)",
      [&](const std::string& name) { options.engine = parse_engine(name); });
  command.add_option("--engine-arg", "One more argument for the engine; may be repeated")
      ->type_name("ARG")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& word) { options.engine_arguments.push_back(word); });
}

// Hidden: `rgpu container` and `rgpu doctor` give it to the rgpu that they start.
inline void add_contained_flag(CLI::App& command, Options& options) {
  command.add_flag("--contained", options.is_contained)->group("");
}

// After add_pool_flags().
inline void add_local_flags(CLI::App& command, Options& options) {
  constexpr const char* kSame = "As in rgpud --help";
  auto* local = command
                    .add_flag("--local", options.is_local,
                              "Start a private server, on the GPU or else the CPU device")
                    ->excludes(command.get_option("--server"));
  auto passing = [&options](const std::string& flag) {
    return [&options, flag](const std::string& value) {
      options.server_flags.insert(options.server_flags.end(), {flag, value});
    };
  };
  for (const auto& [flag, type] : {std::pair("--device", "cpu[:COUNT]"),
                                   {"--driver", "PATH"},
                                   {"--listen", "HOST:PORT"},
                                   {"--socket", "PATH"},
                                   {"--grace", "SECONDS"},
                                   {"--log-level", "LEVEL"},
                                   {"--store", "DIR"},
                                   {"--cache", "DIR"},
                                   {"--cache-size", "MIB"}}) {
    control::add_flag_with_value(command, flag, type, kSame, passing(flag))->needs(local);
  }
  command.add_option("--library-path")
      ->description(kSame)
      ->type_name("DIR")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(passing("--library-path"))
      ->needs(local);
  command.add_flag("--insecure-listen")->description(kSame)->needs(local);
}

inline void add_run_flags(CLI::App& command, Options& options) {
  add_want_flags(command, options);
  command.add_flag("--lazy", options.is_lazy,
                   "Start the command at once, and ask for GPUs at its first CUDA call");
  add_pool_flags(command, options);
  add_link_flags(command, options);
  add_command_flags(command, options);
  add_local_flags(command, options);
}

}  // namespace rgpu::cli
