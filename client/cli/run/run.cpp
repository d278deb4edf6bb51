#include "client/cli/run/run.hpp"

#include "client/cli/lease/kept_leases.hpp"
#include "client/cli/run/child.hpp"
#include "client/cli/run/environment.hpp"
#include "client/cli/run/lazy_lease.hpp"
#include "client/cli/run/link_choice.hpp"
#include "client/cli/run/local_server.hpp"
#include "client/cli/run/reports/cost_reports.hpp"
#include "client/cli/run/reports/stats_file.hpp"
#include "proto/base/quiet_thread.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

class Run {
 public:
  Run(control::Loop& loop, const Options& options)
      : loop_(loop), options_(options), chosen_(options.transports.front()) {
    if (options.action != Action::kNetPerf) environment_.emplace(!options.no_audit);
    leave_shim_environment();
    if (options.is_local) local_.emplace(options);
    if (options.is_lazy) {
      open_reports();
      lazy_.emplace(
          loop, options, [this] { return servers(); },
          [this](Control& control) { prepare(control); });
    } else {
      control_ = options.action == Action::kClient
                     ? join_lease(loop, options)
                     : Placement::take_lease(loop, options, servers());
      prepare(*control_);
      keeper_.emplace(loop, *control_);
    }
  }

  // The loop runs beside the command, on a thread that starts after the last fork.
  int until_command_ends(std::span<char*> own_arguments, bool ignore_children) {
    setenv(kLeaseVariable, (lazy_ ? lazy_->promise() : control_.value().lease).str().c_str(), 1);
    if (environment_) environment_->enter();
    std::thread background;
    const ChildHooks hooks{[&] { background = quiet_thread([this] { run_loop(); }); },
                           [this] {
                             if (lazy_) loop_.post([this] { lazy_->interrupt(); });
                           }};
    const int status = run_child(options_.command, own_arguments, ignore_children, hooks);
    loop_.post([this] { stop_loop(); });
    background.join();
    if (stats_) stats_->write(chosen_);
    if (costs_) costs_->write();
    return status;
  }

 private:
  std::vector<Address> servers() const {
    return local_ ? std::vector{local_->address()} : options_.servers();
  }

  void open_reports() {
    if (CostReports::are_wanted(options_) && !costs_) costs_.emplace(options_);
    if (!options_.stats.empty() && !stats_) stats_.emplace(options_.stats);
  }

  void prepare(Control& control) {
    if (local_) {
      say(text(local_->found_no_gpu() ? "no GPU found; " : "",
               "using a private server on: ", control::joined(control.device_names, ", ")));
    }
    control.lease.transports = options_.transports;
    control.lease.rdma_port = options_.rdma_port;
    choose_link(control, options_.consent);
    chosen_ = control.lease.transports.front();
    if (options_.consent.plain_tcp() && control.lease.encrypts(chosen_)) {
      say("the data is encrypted all the same, because the server was not started with "
          "--insecure-data");
    }
    open_reports();
    if (stats_) control.lease.counters = stats_->counters_path();
    if (costs_) control.lease.costs = costs_->costs_path();
  }

  void run_loop() try { loop_.run(); } catch (const std::exception& error) {
    say(text("the lease is no longer watched: ", error.what()));
  }

  void stop_loop() {
    Keeper* keeper = lazy_ ? lazy_->keeper() : &keeper_.value();
    if (keeper == nullptr) return loop_.stop();
    keeper->prepare_to_leave([this] { loop_.stop(); });
  }

  control::Loop& loop_;
  const Options& options_;
  client::Transport chosen_;
  std::optional<ShimEnvironment> environment_;
  std::optional<LocalServer> local_;
  std::optional<StatsFile> stats_;
  std::optional<CostReports> costs_;
  std::optional<Control> control_;
  std::optional<Keeper> keeper_;
  std::optional<LazyLease> lazy_;
};

}  // namespace

int run_command(control::Loop& loop, const Options& options, std::span<char*> own_arguments) {
  const bool ignore_children = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  return Run(loop, options).until_command_ends(own_arguments, ignore_children);
}

}  // namespace rgpu::cli
