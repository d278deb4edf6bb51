#include "client/cli/options.hpp"

#include <CLI/CLI.hpp>

#include "client/command_stream.hpp"
#include "proto/install_tree.hpp"
#include "proto/link/verbs/options.hpp"
#include "proto/wire.hpp"

namespace rgpu::cli {
namespace {

// The flags that say where the server is and how to reach it.
class ServerFlags {
 public:
  explicit ServerFlags(Options& options) : options_(options) {}

  void add_to(CLI::App& command) {
    auto* remote = command.add_option("--server", server_, "Use the rgpud at this address")
                       ->type_name("HOST:PORT|unix:PATH");
    auto* local = command.add_flag("--local")
                      ->description("Start a private server, on the GPU or else the CPU device")
                      ->excludes(remote);
    command
        .add_option("--transport", transport_,
                    "The link: auto, or any of shm, rdma and tcp in the order to try")
        ->type_name("auto|LIST")
        ->capture_default_str();
    command
        .add_option("--rdma-device", options_.rdma_port,
                    "The RDMA port, or its network interface (default: by the route)")
        ->type_name("DEVICE[:PORT]");

    auto pass_on = [&](const std::string& flag, const char* type) {
      auto take = [this, flag](const std::string& value) { add_server_flag(flag, value); };
      command.add_option_function<std::string>(flag, take, "As in rgpud --help")
          ->type_name(type)
          ->needs(local);
    };
    pass_on("--device", "cpu[:COUNT]");
    pass_on("--driver", "PATH");
    pass_on("--listen", "HOST:PORT");
    pass_on("--socket", "PATH");
    pass_on("--log-level", "LEVEL");
    pass_on("--store", "DIR");
    pass_on("--cache", "DIR");
    pass_on("--cache-size", "MIB");
    command.add_option("--library-path", "As in rgpud --help")
        ->type_name("DIR")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->each([this](const std::string& folder) { add_server_flag("--library-path", folder); })
        ->needs(local);
    command.add_flag("--insecure-listen")->description("As in rgpud --help")->needs(local);
  }

  // `otherwise` is the server if the command line names none.
  void finish(const CLI::App& command, const std::optional<Address>& otherwise) {
    options_.transports = client::parse_transports(transport_);
    if (command.count("--local") == 0) {
      options_.server = command.count("--server") != 0 ? Address::parse(server_) : otherwise;
      if (!options_.server) {
        throw std::invalid_argument(
            "no server is named. Give --server HOST:PORT, or --local to start one on this machine");
      }
      // The command may change its directory.
      if (std::string& path = options_.server->path; !path.empty() && !path.starts_with('@')) {
        path = std::filesystem::absolute(path);
      }
    }
    options_.names_device = command.count("--device") + command.count("--driver") != 0;
    if (command.count("--insecure-listen") != 0)
      options_.server_flags.emplace_back("--insecure-listen");
    if (command.count("--listen") == 0) add_server_flag("--listen", "127.0.0.1:0");
    if (!options_.rdma_port.empty()) add_server_flag("--rdma-device", options_.rdma_port);
  }

 private:
  void add_server_flag(const std::string& flag, const std::string& value) {
    options_.server_flags.insert(options_.server_flags.end(), {flag, value});
  }

  Options& options_;
  std::string server_;
  std::string transport_ = "auto";
};

// A mistake in these is reported before the command starts, and not by its first CUDA call.
void check_settings() {
  verbs::Options::from_environment({});
  client::CommandStream::flush_delay();
}

}  // namespace

Options Options::parse(int argc, char** argv) {
  Options options;
  ServerFlags server(options);

  CLI::App app("Runs CUDA programs on another machine's GPU.", "rgpu");
  app.set_version_flag("--version", "rgpu " RGPU_RELEASE);
  app.require_subcommand(1);
  CLI::App& run = *app.add_subcommand("run", "Run a command: rgpu run [OPTIONS] -- COMMAND");
  run.footer("COMMAND and its arguments follow --.");
  server.add_to(run);
  run.add_option("--stats", options.stats, "Write counts of calls and bytes to this file, as JSON")
      ->type_name("FILE");
  run.add_flag("--no-audit", options.no_audit,
               "Preload rgpu's CUDA runtime, in place of selecting it through LD_AUDIT");

  CLI::App& net_perf = *app.add_subcommand("net-perf", "Measure the link to a server");
  net_perf.footer(
      "Without --server or --local, the server is the one on this machine's default port.");
  server.add_to(net_perf);
  net_perf.add_flag("--verify")
      ->description("Also send numbered blocks, and check each on the device");
  net_perf.add_flag("--json")->description("Print one JSON object");

  CLI::App& coverage = *app.add_subcommand("coverage", "List the functions that are served");
  coverage.add_flag("--json")->description("Print one JSON object");

  // What follows the separator is never parsed.
  char** const end = argv + argc;
  char** const separator = std::find(argv, end, std::string_view("--"));
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::ExtrasError& error) {
    throw std::invalid_argument(
        text(error.what(), coverage   ? ". See rgpu coverage --help"
                           : net_perf ? ". See rgpu net-perf --help"
                                      : ". See rgpu run --help; the command to run goes after --"));
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : kExitFailure);
  }
  if (coverage) {
    if (separator != end) throw std::invalid_argument("coverage runs no command. Use rgpu run");
    options.report = installed(coverage.count("--json") != 0 ? kCoverageJsonPart : kCoveragePart);
    return options;
  }
  check_settings();

  if (net_perf) {
    if (separator != end) throw std::invalid_argument("net-perf runs no command. Use rgpu run");
    options.net_perf = true;
    options.command = {installed(kNetPerfPart)};
    for (const char* flag : {"--verify", "--json"}) {
      if (net_perf.count(flag) != 0) options.command.emplace_back(flag);
    }
    server.finish(net_perf, Address{"127.0.0.1", kDefaultPort});
    return options;
  }
  if (end - separator < 2) {
    throw std::invalid_argument("no command is given. Put it last: rgpu run --local -- COMMAND");
  }
  options.command.assign(separator + 1, end);
  server.finish(run, std::nullopt);
  return options;
}

}  // namespace rgpu::cli
