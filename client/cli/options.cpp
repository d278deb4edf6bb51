#include "client/cli/options.hpp"

#include <CLI/CLI.hpp>

namespace rgpu::cli {

RunOptions RunOptions::parse(int argc, char** argv) {
  RunOptions options;
  std::string server;
  std::string transport = "auto";

  CLI::App app("Runs CUDA programs on another machine's GPU.", "rgpu");
  app.set_version_flag("--version", "rgpu " RGPU_RELEASE);
  app.require_subcommand(1);
  CLI::App& run = *app.add_subcommand("run", "Run a command: rgpu run [OPTIONS] -- COMMAND");
  run.footer("COMMAND and its arguments follow --.");
  auto* remote =
      run.add_option("--server", server, "Use the rgpud at this address")->type_name("HOST:PORT");
  auto* local = run.add_flag("--local")
                    ->description("Start a private server, on the GPU or else the CPU device")
                    ->excludes(remote);
  run.add_option("--transport", transport, "The link to the server")
      ->check(CLI::IsMember({"auto", "tcp"}))
      ->capture_default_str();
  run.add_option("--stats", options.stats, "Write counts of calls and bytes to this file, as JSON")
      ->type_name("FILE");

  auto pass_on = [&](const std::string& flag, const char* type) {
    auto take = [&options, flag](const std::string& value) {
      options.server_flags.insert(options.server_flags.end(), {flag, value});
    };
    return run.add_option_function<std::string>(flag, take, "As in rgpud --help")
        ->type_name(type)
        ->needs(local);
  };
  const auto* device = pass_on("--device", "cpu[:COUNT]");
  const auto* driver = pass_on("--driver", "PATH");
  const auto* listen = pass_on("--listen", "HOST:PORT");
  pass_on("--log-level", "LEVEL");
  const auto* insecure =
      run.add_flag("--insecure-listen")->description("As in rgpud --help")->needs(local);

  // What follows the separator is never parsed.
  char** const end = argv + argc;
  char** const separator = std::find(argv, end, std::string_view("--"));
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::ExtrasError& error) {
    throw std::invalid_argument(std::string(error.what()) +
                                ". See rgpu run --help; the command to run goes after --");
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : kExitFailure);
  }

  if (end - separator < 2) {
    throw std::invalid_argument("no command is given. Put it last: rgpu run --local -- COMMAND");
  }
  options.command.assign(separator + 1, end);
  if (*remote) {
    options.server = Address::parse(server);
  } else if (!*local) {
    throw std::invalid_argument(
        "no server is named. Give --server HOST:PORT, or --local to start one on this machine");
  }
  options.names_device = *device || *driver;
  if (*insecure) options.server_flags.emplace_back("--insecure-listen");
  if (!*listen)
    options.server_flags.insert(options.server_flags.end(), {"--listen", "127.0.0.1:0"});
  return options;
}

}  // namespace rgpu::cli
