// The words after `rgpud` that make it do something other than serve. A header, as config_file.hpp
// is.
#pragma once

#include "proto/control/cli/described.hpp"
#include "proto/control/server_list.hpp"
#include "server/daemon/cli/check.hpp"
#include "server/daemon/cli/orders.hpp"
#include "server/daemon/cli/token_commands.hpp"
#include "server/store/commands.hpp"

namespace rgpu::daemon {

// Each command's arguments are read when it runs, which is after --config has been.
class Subcommands {
 public:
  explicit Subcommands(Options& options) : options_(options) {}

  static CLI::App& add_group(CLI::App& app, const char* name, const char* description) {
    return *app.add_subcommand(name, description)->require_subcommand(1)->fallthrough();
  }

  // `prepare` takes the parsed command, and returns its task.
  template <class Prepare>
  CLI::App& add(CLI::App& parent, const char* name, const char* description, const char* footer,
                Prepare prepare) {
    CLI::App* command = parent.add_subcommand(name, description)->footer(footer)->fallthrough();
    command->callback(
        [&options = options_, command, prepare] { options.task = prepare(*command); });
    return *command;
  }

 private:
  Options& options_;
};

using Task = decltype(Options::task);

template <class Run>
Task task_of(const Run& run) {
  return [run](const Options& options) {
    run(options);
    return 0;
  };
}

inline void add_library_commands(CLI::App& app, Subcommands& commands) {
  constexpr const char* kFooter = "--store DIR and --library-path DIR are as in rgpud --help.";
  CLI::App& group =
      commands.add_group(app, "libraries", "Keep releases of TensorRT for clients to use");
  auto takes_path = [&](const char* name, const char* description,
                        void (*run)(const std::filesystem::path&)) {
    commands
        .add(group, name, description, kFooter,
             [run](const CLI::App& command) {
               return task_of(
                   [run, path = control::value_of(command, "path")](const Options&) { run(path); });
             })
        .add_option("path")
        ->type_name("PATH")
        ->required();
  };
  takes_path("add", "Copy libraries from a wheel, or from a folder or an image's root",
             libraries::add);
  takes_path("add-table", "Make TensorRT's interface table from headers or a bindings wheel",
             libraries::add_table);
  control::add_json_flag(
      commands.add(group, "list", "Show the releases that a worker would find", kFooter,
                   [](const CLI::App& command) {
                     return task_of([as_json = command.count("--json") != 0](const Options&) {
                       libraries::list(as_json);
                     });
                   }));
}

inline constexpr const char* kNeedsState = "It needs --state DIR, or a --config FILE that has it.";

inline void add_token_commands(CLI::App& app, Subcommands& commands) {
  using control::value_of;
  CLI::App& group = commands.add_group(app, "token", "Give tenants access to the pool");
  CLI::App& create = commands.add(
      group, "create", "Print a new token; from the first one on, clients need one", kNeedsState,
      [](const CLI::App& command) {
        NewToken token{value_of(command, "--tenant")};
        if (command.count("--expires") != 0)
          token.lifetime = control::parse_duration("--expires", value_of(command, "--expires"));
        if (command.count("--quota") != 0)
          token.quota_mib =
              control::parse_count("--quota", value_of(command, "--quota"), 1, control::kMaxMib);
        return task_of([token](const Options& options) { create_token(options, token); });
      });
  create.add_option("--tenant")->description("Whose it is")->type_name("NAME")->required();
  create.add_option("--expires")
      ->description("After this time, such as 12h or 30d, it gets no new lease")
      ->type_name("DURATION");
  create.add_option("--quota")
      ->description("The GPU memory that its tenant may hold on each server")
      ->type_name("MIB");
  control::add_json_flag(commands.add(
      group, "list", "Show the tokens that were made or revoked here", kNeedsState,
      [](const CLI::App& command) {
        return task_of([as_json = command.count("--json") != 0](const Options& options) {
          list_tokens(options, as_json);
        });
      }));
  CLI::App& revoke = commands.add(
      group, "revoke", "Refuse a token in the whole pool, and end its leases", kNeedsState,
      [](const CLI::App& command) {
        std::vector<Address> servers;
        if (command.count("--server_list") != 0)
          servers = control::parse_server_list(value_of(command, "--server_list"), "--server_list");
        return task_of([id = value_of(command, "id"), servers](const Options& options) {
          revoke_token(options, id, servers);
        });
      });
  revoke.add_option("id")->type_name("ID")->required();
  revoke.add_option("-l,--server_list,--server-list")
      ->description("Tell these servers at once; the others learn it from clients")
      ->type_name("LIST");
}

inline void add_orders(CLI::App& app, Subcommands& commands) {
  using control::value_of;
  CLI::App& group = commands.add_group(app, "lease", "See and end the running server's leases");
  control::add_json_flag(commands.add(
      group, "list", "Show the leases of all tenants", kNeedsState, [](const CLI::App& command) {
        return task_of([as_json = command.count("--json") != 0](const Options& options) {
          list_leases(options, as_json);
        });
      }));
  commands
      .add(group, "end", "End a lease, by its id or its number in the log", kNeedsState,
           [](const CLI::App& command) {
             return task_of([id = value_of(command, "id")](const Options& options) {
               end_lease(options, id);
             });
           })
      .add_option("id")
      ->type_name("ID")
      ->required();

  auto takes_gpu = [&](const char* name, const char* description,
                       void (*run)(const Options&, const std::string&)) {
    commands
        .add(app, name, description, kNeedsState,
             [run](const CLI::App& command) {
               const std::string gpu = value_of(command, "--gpu");
               if (command.count("--gpu") != 0 && gpu.empty())
                 throw std::invalid_argument("--gpu is empty. Give an index or a UUID");
               return task_of([run, gpu](const Options& options) { run(options, gpu); });
             })
        .add_option("--gpu,gpu")
        ->description("Only this GPU")
        ->type_name("INDEX|UUID");
  };
  takes_gpu("drain", "Grant no new leases; those that are held go on", drain);
  takes_gpu("undrain", "Grant leases again; a faulty GPU is tested, and offered if it passes",
            undrain);
}

// What is chosen goes into `options.task`.
inline void add_subcommands(CLI::App& app, Options& options) {
  Subcommands commands(options);
  app.require_subcommand(0, 1);
  commands.add(app, "check", "See whether this machine can serve with these options",
               "It takes the options of rgpud --help, and exits with 1 if a check fails.",
               [](const CLI::App&) { return Task(check); });
  add_token_commands(app, commands);
  add_orders(app, commands);
  add_library_commands(app, commands);
}

}  // namespace rgpu::daemon
