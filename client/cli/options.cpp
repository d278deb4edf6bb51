#include "client/cli/options.hpp"

#include "client/call/shortcut_kinds.hpp"
#include "client/cli/flags.hpp"
#include "client/cli/pool/servers.hpp"
#include "client/connection/command_stream.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/link/verbs/ports/options.hpp"

namespace rgpu::cli {
namespace {

constexpr const char* kCommandFooter = "COMMAND and its arguments follow --.";

// A mistake in these is reported before the command starts, and not by its first CUDA call.
void check_settings() {
  verbs::Options::from_environment({});
  client::CommandStream::flush_delay();
  client::shortcuts_turned_off();
}

void add_commands(CLI::App& app, Options& options) {
  auto add = [&](Action action, const char* name, const char* description) -> CLI::App& {
    return *app.add_subcommand(name, description)
                ->preparse_callback([&options, action](std::size_t) { options.action = action; });
  };
  CLI::App& run = *add(Action::kRun, "run", "Run a command: rgpu run [OPTIONS] -- COMMAND")
                       .footer(kCommandFooter);
  add_run_flags(run, options);
  add_contained_flag(run, options);

  CLI::App& container =
      *add(Action::kContainer, "container",
           "Run a command in an unchanged image: rgpu container [OPTIONS] IMAGE [-- COMMAND]")
           .footer("The image's entrypoint is given COMMAND, or else a shell, under rgpu run.");
  container.add_option("IMAGE", options.image, "As the engine takes it");
  add_engine_flags(container, options);
  container.add_flag("--dry-run", options.only_prints, "Only print the engine's command");
  auto* dockerfile = container.add_flag_callback(
      "--dockerfile", [&options] { options.recipe = Recipe::kDockerfile; },
      "Only print a Dockerfile that replaces IMAGE's OFED with rdma-core, and adds rgpu");
  container
      .add_flag_callback(
          "--cdi", [&options] { options.recipe = Recipe::kCdi; },
          "Only print a CDI spec with rgpu and this machine's RDMA devices")
      ->excludes(dockerfile);
  add_run_flags(container, options);

  CLI::App& doctor = *add(Action::kDoctor, "doctor", "Check the way to a GPU, and say what to mend")
                          .footer("It exits with 1 if a check fails; a warning is no failure.");
  auto* program = doctor.add_option("PROGRAM", options.program, "Also check that it can be served");
  doctor.add_option("--image", options.image, "Check from inside this image, and what it has")
      ->type_name("IMAGE")
      ->excludes(program);
  add_engine_flags(doctor, options);
  add_pool_flags(doctor, options);
  add_link_flags(doctor, options);
  add_contained_flag(doctor, options);
  control::add_json_flag(doctor);

  CLI::App& request =
      *add(Action::kRequest, "request", "Take GPUs for several commands, and print the lease's id")
           .alias("request_gpus");
  add_want_flags(request, options);
  control::add_flag_with_value(
      request, "--idle-timeout", "DURATION",
      "Release them when no command has run for this long (default: 1h)",
      [&](const std::string& words) {
        options.idle_timeout = control::parse_duration("--idle-timeout", words);
        if (options.idle_timeout.count() == 0)
          throw std::invalid_argument("--idle-timeout is 0. Give at least 1s");
      });
  add_pool_flags(request, options);

  CLI::App& client = *add(Action::kClient, "client",
                          "Run a command on requested GPUs: rgpu client [OPTIONS] -- COMMAND")
                          .footer(kCommandFooter);
  add_lease_flag(client, options);
  add_pool_flags(client, options);
  add_link_flags(client, options);
  add_command_flags(client, options);

  CLI::App& release =
      *add(Action::kRelease, "release", "Give back requested GPUs, and end what uses them")
           .alias("release_gpus");
  add_lease_flag(release, options);
  add_pool_flags(release, options);

  constexpr const char* kReportFooter = "It exits with 0 if any server answers.";
  for (CLI::App* report :
       {add(Action::kList, "list", "Show the pool's GPUs, and what is free")
            .alias("list_gpus")
            ->footer(kReportFooter),
        add(Action::kSmi, "smi", "Show how the pool's GPUs are used, and your tenant's leases")
            .footer(kReportFooter),
        add(Action::kHealth, "health", "Check every server and GPU")
            .footer("It exits with 0 if all are ready, 1 if only some are, and 2 if none is.")}) {
    add_pool_flags(*report, options);
    control::add_json_flag(*report);
  }

  CLI::App& net_perf =
      *add(Action::kNetPerf, "net-perf", "Measure the link to a server").alias("net_perf");
  net_perf.footer(
      "If no server is named or configured, it is the one on this machine's default port.");
  add_pool_flags(net_perf, options);
  add_link_flags(net_perf, options);
  add_local_flags(net_perf, options);
  net_perf.add_flag("--verify")
      ->description("Also send numbered blocks, and check each on the device");
  control::add_json_flag(net_perf);

  control::add_json_flag(add(Action::kCoverage, "coverage", "List the functions that are served"));
}

bool was_given(const CLI::App& command, const char* flag) {
  const CLI::Option* option = command.get_option_no_throw(flag);
  return option != nullptr && option->count() != 0;
}

void finish_server_flags(const CLI::App& command, Options& options) {
  auto add = [&](const char* flag, const std::string& value) {
    options.server_flags.insert(options.server_flags.end(), {flag, value});
  };
  options.names_device = was_given(command, "--device") || was_given(command, "--driver");
  if (was_given(command, "--insecure-listen"))
    options.server_flags.emplace_back("--insecure-listen");
  if (!was_given(command, "--listen")) add("--listen", "127.0.0.1:0");
  if (!options.rdma_port.empty()) add("--rdma-device", options.rdma_port);
}

// The others are about this machine's files, and reach the container in another form.
void pass_flags_on(const CLI::App& command, Options& options) {
  for (const char* flag :
       {"--lazy", "--insecure-data", "--no-audit", "--profile", "--profile-table"}) {
    if (was_given(command, flag)) options.passed_flags.emplace_back(flag);
  }
  for (const char* flag :
       {"-n", "-p", "-m", "--filter", "--timeout", "--transport", "--rdma-device"}) {
    if (!was_given(command, flag)) continue;
    for (const std::string& value : command.get_option(flag)->results()) {
      options.passed_flags.insert(options.passed_flags.end(), {flag, value});
    }
  }
}

// An engine would take a name that starts with a dash for a flag.
void check_image_name(const CLI::App& command, const Options& options) {
  const bool is_needed = options.action == Action::kContainer ? options.recipe != Recipe::kCdi
                                                              : was_given(command, "--image");
  if (is_needed && (options.image.empty() || options.image.starts_with('-'))) {
    throw std::invalid_argument(
        text("no image is named. See rgpu ", command.get_name(), " --help"));
  }
}

// What follows it is never parsed.
char** find_separator(char** word, char** end) {
  for (; word != end && std::string_view(*word) != "--"; ++word) {
    if (std::string_view(*word) == "--engine-arg" && word + 1 != end) ++word;
  }
  return word;
}

}  // namespace

Options Options::parse(int argc, char** argv) {
  Options options;
  CLI::App app("Runs CUDA programs on another machine's GPU.", "rgpu");
  app.set_version_flag("--version", "rgpu " RGPU_RELEASE);
  app.require_subcommand(1);
  add_commands(app, options);
  control::answer_tools(app, 1, {argv, argv + argc});

  char** const end = argv + argc;
  char** const separator = find_separator(argv, end);
  control::refuse_tokens(
      {argv, separator},
      "Put it in RGPU_TOKEN, or in a file, and give --token-file that file's name");
  auto takes_command = [&] {
    return options.action == Action::kRun || options.action == Action::kClient ||
           (options.action == Action::kContainer && options.recipe == Recipe::kNone);
  };
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::ExtrasError& error) {
    const auto chosen = app.get_subcommands();
    throw std::invalid_argument(text(error.what(), ". See rgpu ",
                                     chosen.empty() ? "run" : chosen.front()->get_name(), " --help",
                                     takes_command() ? "; the command to run goes after --" : ""));
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : kExitFailure);
  }
  const CLI::App& command = *app.get_subcommands().front();
  options.as_json = was_given(command, "--json");
  if (options.want.count() == 0 && (options.action == Action::kRequest ||
                                    options.want.fraction() != 0 || options.want.mib() != 0)) {
    options.want.set_count(1);
  }
  options.token_source_ = TokenSource(options.token_file);
  if (options.is_local) finish_server_flags(command, options);
  check_image_name(command, options);
  if (!options.image.empty()) pass_flags_on(command, options);

  if (takes_command()) {
    if (end - separator < 2 && options.action != Action::kContainer) {
      throw std::invalid_argument(text("no command is given. Put it last: rgpu ",
                                       options.action == Action::kRun ? "run --local" : "client",
                                       " -- COMMAND"));
    }
    if (separator != end) options.command.assign(separator + 1, end);
  } else if (separator != end) {
    throw std::invalid_argument(command.get_name() + " runs no command. Use rgpu run");
  }
  if (options.action == Action::kNetPerf) {
    options.command = {installed(kNetPerfPart)};
    for (const char* flag : {"--verify", "--json"}) {
      if (was_given(command, flag)) options.command.emplace_back(flag);
    }
  }
  if (!options.command.empty()) check_settings();
  return options;
}

std::vector<Address> Options::servers() const {
  if (server) return {*server};
  if (server_list) return control::parse_server_list(*server_list, "--server_list");
  if (config) return read_server_file(*config);
  if (std::vector<Address> usual = usual_servers(); !usual.empty()) return usual;
  if (action == Action::kNetPerf) return {{"127.0.0.1", kDefaultPort}};
  throw std::invalid_argument(
      text("no server is named. Give --server HOST:PORT, set RGPU_SERVERS, or write "
           "~/.config/rgpu/servers.conf",
           action == Action::kRun || action == Action::kContainer
               ? "; or give --local to start one on this machine"
               : ""));
}

std::optional<Token> Options::token() const {
  return is_local ? std::nullopt : token_source_.token();
}

// A command's own rgpu goes by the environment, whatever flags this one has.
Fd Options::hide_token() const {
  const TokenSource usual(std::nullopt);
  return (token_file && (is_local || usual.exists()) ? usual : token_source_).hide();
}

}  // namespace rgpu::cli
