#include "server/daemon/cli/options.hpp"

#include "proto/base/number.hpp"
#include "proto/control/cli/described.hpp"
#include "server/daemon/cli/config_file.hpp"
#include "server/daemon/cli/place_flags.hpp"
#include "server/daemon/cli/subcommands.hpp"

namespace rgpu::daemon {
namespace {

using control::parse_count;

constexpr int kMaxCpuDevices = 16;

int count_cpu_devices(const std::string& device) {
  if (device == "cpu") return 1;
  const int count =
      device.starts_with("cpu:") ? whole_number<int>(device.substr(4)).value_or(0) : 0;
  if (count < 1 || count > kMaxCpuDevices) {
    throw std::invalid_argument(text("--device takes cpu or cpu:COUNT, with 1 to ", kMaxCpuDevices,
                                     " devices, not '", device,
                                     "'. Leave it out to serve the GPUs"));
  }
  return count;
}

Address tcp_address(const char* flag, const std::string& words) {
  Address address = Address::parse(words);
  if (!address.path.empty())
    throw std::invalid_argument(text(flag, " takes HOST:PORT. Give a path to --socket"));
  return address;
}

pool::UserRange parse_users(const std::string& words) {
  constexpr std::uint64_t kLast = UINT32_MAX - 1;
  const auto ends = split(words, '-');
  const auto first = whole_number(ends.front()).value_or(0);
  const auto last = whole_number(ends.back()).value_or(0);
  if (ends.size() == 2 && first != 0 && first <= last && last <= kLast) {
    return {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(last)};
  }
  throw std::invalid_argument(
      text("--tenant-uids takes a range such as 60600-61099, not '", words, "'"));
}

std::vector<std::string> links_left_out(const std::vector<std::string>& lists) {
  const std::string list = control::joined(lists, ",");
  std::vector<std::string> left_out(pool::kLinkNames.begin(), pool::kLinkNames.end());
  for (const std::string_view entry : split(list, ',')) {
    const std::string name = control::lower_case(trimmed(entry));
    if (std::ranges::count(pool::kLinkNames, name) == 0) {
      throw std::invalid_argument(
          text("--links cannot be '", list, "'. Give any of shm, rdma and tcp, such as shm,tcp"));
    }
    std::erase(left_out, name);
  }
  return left_out;
}

void add_link_flags(CLI::App& app, Options& options) {
  control::add_flag_with_value(
      app, "--listen", "HOST:PORT",
      text("Where to listen; port 0 picks a free one (default: 127.0.0.1:", kDefaultPort, ")"),
      [&](const std::string& words) { options.listen = tcp_address("--listen", words); });
  app.add_flag("--insecure-listen", options.insecure_listen,
               "Without tokens, allow an address that is not loopback. Whoever can reach it can "
               "run code here");
  app.add_flag("--insecure-data", options.links.insecure_data,
               "Leave TCP data unencrypted for clients that ask for that too");
  app.add_flag("--trusted-fabric", options.links.trusts_fabric,
               "With tokens, let clients choose RDMA by themselves, though it is not encrypted");
  app.add_option_function<std::vector<std::string>>(
         "--links", [&](const auto& lists) { options.links.withheld = links_left_out(lists); },
         "Offer only these of shm, rdma and tcp, with commas between them (default: all)")
      ->type_name("LIST")
      ->allow_extra_args(false);
  app.add_option(
         "--socket", options.socket,
         "Listen on this Unix socket, for containers of this host; alone, unless --listen is given")
      ->type_name("PATH");
  app.add_option("--rdma-device", options.backend.rdma_port,
                 "The RDMA port, or its network interface (default: by the route to each client)")
      ->type_name("DEVICE[:PORT]");
  control::add_flag_with_value(
      app, "--grace", "SECONDS",
      "How long a client whose link has broken may take to come back; 0 is not at all (default: "
      "30)",
      [&](const std::string& words) {
        options.grace = std::chrono::seconds(parse_count("--grace", words, 0, 24 * 3600));
      });
}

void add_device_flags(CLI::App& app, Options& options) {
  auto* device = control::add_flag_with_value(
      app, "--device", "cpu[:COUNT]", "Serve the CPU device, not NVIDIA's driver",
      [&](const std::string& words) { options.backend.cpu_devices = count_cpu_devices(words); });
  app.add_option("--driver", options.backend.driver, "Serve this driver library, not NVIDIA's")
      ->type_name("PATH")
      ->excludes(device);
  app.add_flag("--no-self-test", options.no_self_test,
               "Offer devices without running a kernel on them first");
}

void add_pool_flags(CLI::App& app, Options& options) {
  using control::add_flag_with_value;
  app.add_option("--state", options.state,
                 "Keep tokens, leases and the audit log here; programs then outlast a restart")
      ->type_name("DIR");
  app.add_option("--revoked-from", options.revoked_from,
                 "Revoke each token whose id is, or becomes, the name of a file in this folder")
      ->type_name("DIR")
      ->check(CLI::ExistingDirectory.description(""));
  app.add_option("--audit-log", options.audit_log,
                 "Where the audit log goes (default: audit.log in --state)")
      ->type_name("FILE");
  add_flag_with_value(
      app, "--metrics", "HOST:PORT", "Serve /metrics and /healthz here, to anyone who can reach it",
      [&](const std::string& words) { options.metrics = tcp_address("--metrics", words); });
  add_flag_with_value(app, "--idle-limit", "DURATION",
                      "End any lease that makes no CUDA call for this long (default: none)",
                      [&](const std::string& words) {
                        options.idle_limit = control::parse_duration("--idle-limit", words);
                      });
  add_flag_with_value(
      app, "--max-workers", "COUNT",
      "Processes that one tenant may have served; 0 is no limit (default with tokens: 256)",
      [&](const std::string& words) {
        options.max_workers = parse_count("--max-workers", words, 0, 1 << 20);
      });
  add_flag_with_value(
      app, "--max-pinned", "MIB",
      "Memory that one tenant may pin here; 0 is no limit (default with tokens: a quarter)",
      [&](const std::string& words) {
        options.max_pinned_bytes =
            parse_count("--max-pinned", words, 0, control::kMaxMib) * control::kMib;
      });
  add_flag_with_value(app, "--tenant-uids", "FIRST-LAST",
                      "The users that tenants' workers run as (default: 60600-61099)",
                      [&](const std::string& words) { options.tenant_users = parse_users(words); });
}

}  // namespace

std::filesystem::path Options::audit_path() const {
  if (!audit_log.empty()) return std::filesystem::absolute(audit_log);
  return state.empty() ? "" : std::filesystem::absolute(state) / "audit.log";
}

// A test double of a driver need not compute, and is tested only where it serves a pool.
bool Options::runs_self_test() const {
  const bool is_nvidias = backend.cpu_devices == 0 && backend.driver.empty();
  return !no_self_test && !is_private && (is_nvidias || !state.empty());
}

Options Options::parse(int argc, char** argv) {
  Options options;
  std::string config;
  CLI::App app("Serves this machine's GPUs to programs that `rgpu run` starts.", "rgpud");
  app.set_version_flag("--version", "rgpud " RGPU_RELEASE);
  app.add_option("--config", config,
                 "Take options from this YAML file, by their names; the command line wins")
      ->type_name("FILE");
  add_link_flags(app, options);
  add_device_flags(app, options);
  add_pool_flags(app, options);
  app.add_option("--log-level", options.backend.log_level,
                 "How much to write to stderr (default: info)")
      ->check(CLI::IsMember({"info", "warning", "off"}));
  PlaceFlags places;
  places.add_library_flags(app);
  places.add_cache_flags(app);
  add_subcommands(app, options);
  app.add_flag("--private", options.is_private)->group("");
  control::answer_tools(app, 8, {argv, argv + argc});
  control::refuse_tokens({argv, argv + argc},
                         "rgpud takes only its id, which rgpud token list shows");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 1);
  }
  if (app.count("--config") != 0) apply_config_file(app, config);
  if (app.count("--state") != 0 && options.state.empty())
    throw std::invalid_argument("--state is empty. Give it a folder");
  if (!options.revoked_from.empty() && options.state.empty())
    throw std::invalid_argument("--revoked-from needs tokens. Give --state too");

  places.apply();
  if (!options.listen && options.socket.empty())
    options.listen = Address{"127.0.0.1", kDefaultPort};
  if (!options.listen && !options.links.offers("shm") && !options.links.offers("rdma"))
    throw std::invalid_argument(
        "--links has only tcp, which --socket does not carry. Add --listen");
  if (!options.socket.empty() && !options.socket.starts_with('@')) {
    options.socket = std::filesystem::absolute(options.socket);
  }
  if (options.backend.log_level.empty())
    options.backend.log_level = options.is_private ? "off" : "info";
  return options;
}

}  // namespace rgpu::daemon
