#include "server/daemon/cli/check.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <numeric>

#include "proto/base/install_tree.hpp"
#include "proto/base/process.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/link_speed.hpp"
#include "server/common/log.hpp"
#include "server/common/places.hpp"
#include "server/daemon/cli/orders.hpp"
#include "server/daemon/server.hpp"
#include "server/pool/facts.hpp"
#include "server/store/family.hpp"

namespace rgpu::daemon {
namespace {

namespace fs = std::filesystem;

class Checks {
 public:
  explicit Checks(const Options& options) : options_(options) {}

  int run() {
    const auto lacks =
        options_.state.empty() ? std::vector<std::string>() : isolation_.look_at_host();
    attempt("driver", [this] { check_devices(); });
    attempt("state", [this] { check_state(); });
    attempt("listen", [this] {
      check_address(choose_endpoint(options_, has_tokens_), "listen", options_.listen);
    });
    if (options_.metrics)
      attempt("metrics", [this] {
        check_address(Endpoint(*options_.metrics, "--metrics"), "metrics", options_.metrics);
      });
    check_rdma();
    check_libraries();
    for (const std::string& lack : lacks) warn("isolation", lack);
    if (lacks.empty() && !options_.state.empty())
      pass("isolation", "each tenant's workers get a user of their own");
    if (backend_) attempt("libraries", [&] { start_libraries(isolation_.sample_user()); });
    control::print(control::aligned(table_));
    return has_failed_ ? 1 : 0;
  }

 private:
  void pass(const std::string& subject, const std::string& words) {
    table_.push_back({"ok", subject, words});
  }
  void warn(const std::string& subject, const std::string& words) {
    table_.push_back({"warning", subject, words});
  }
  void fail(const std::string& subject, const std::string& words) {
    table_.push_back({"FAILED", subject, words});
    has_failed_ = true;
  }

  void attempt(const char* subject, const control::Callback& step) try {
    step();
  } catch (const std::exception& error) {
    fail(subject, error.what());
  }

  void check_devices() {
    pool::Backend& backend = backend_.emplace(options_.backend, nullptr);
    pool_.devices = backend.devices();
    pass("driver", "CUDA " + control::cuda_version_text(backend.cuda_version()));
    pool::Health health(pool_, backend, !options_.no_self_test);
    health.test_user = [this] { return isolation_.sample_user(); };
    pool::Watcher watcher(pool_, backend);
    std::vector<std::uint32_t> all(pool_.devices.size());
    std::iota(all.begin(), all.end(), 0);
    loop_.on_signals({SIGCHLD}, [&](int) { backend.reap(); });
    watcher.on_readings = [&] { health.judge_readings(); };
    watcher.start();
    watcher.measure([&] { health.test(all, [this] { loop_.stop(); }); });
    loop_.run();

    const auto lack = pool_.warnings.find("nvml");
    lack != pool_.warnings.end() ? warn("NVML", lack->second)
                                 : pass("NVML", "driver " + pool_.driver_version);
    for (const pool::Device& device : pool_.devices) {
      const std::string words = text(device.name, ", ", device.bytes / control::kMib, " MiB");
      const std::string subject = text("GPU ", device.index);
      device.fault.empty()
          ? pass(subject, words)
          : fail(subject, text(words, ": ", device.fault, ". Mend that, or reset the GPU"));
      if (const auto found = pool_.warnings.find(subject); found != pool_.warnings.end())
        warn(subject, found->second.substr(subject.size() + 2));
    }
  }

  void check_state() {
    if (options_.state.empty())
      return warn(
          "state",
          "none, so there are no tokens, and a restart ends all programs. Give --state DIR");
    tls::load(parts_folder() / tls::kModuleFile);
    const state::Folder folder(options_.state, state::Folder::IfAbsent::kMake);
    const state::Audit audit(options_.audit_path());
    is_running_ = give_order(folder, control::Order::LOOK, {}).has_value();
    pass("state", text(folder.path().string(), is_running_ ? ", where rgpud is running" : ""));
    state::Tokens tokens(folder);
    has_tokens_ = tokens.are_needed();
    if (!has_tokens_)
      return warn(
          "tokens",
          "none yet. Run rgpud token create, or copy a pool's 'identity' into the state folder");
    const Digest key = tls::public_key(tokens.tls_key());
    pass("tokens", text("needed; the pool is ", to_hex(bytes_of(key).first(8))));
    const fs::path identity = folder.path() / "identity";
    if ((fs::status(identity).permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
        fs::perms::none) {
      warn("identity",
           text("others may read it, and so make tokens. Run chmod 600 ", identity.string()));
    }
  }

  void check_address(const std::optional<Endpoint>& endpoint, const char* subject,
                     const std::optional<Address>& address) {
    if (!endpoint || !address) return;
    try {
      endpoint->listen();
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::address_in_use) throw endpoint->refusal(error);
      if (!is_running_) return warn(subject, endpoint->refusal(error).what());
    }
    pass(subject, address->str());
  }

  void check_rdma() {
    if (!options_.links.offers("rdma")) return pass("RDMA", "--links leaves it out");
    if (!control::has_rdma()) return warn("RDMA", "no port is up, so other hosts will use TCP");
    if (has_tokens_ && !options_.links.trusts_fabric) {
      warn("RDMA",
           "it is not encrypted, so only clients that name it will use it. If you trust all who "
           "can reach its network, give --trusted-fabric");
    }
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    limit.rlim_cur == RLIM_INFINITY
        ? pass("RDMA", "a port is up")
        : warn("RDMA", text("a worker may lock only ", limit.rlim_cur >> 10,
                            " KiB. Lift that with `ulimit -l unlimited`"));
  }

  void check_libraries() {
    std::vector<std::string> found;
    for (const auto& [name, release] : pool::library_releases())
      found.push_back(text(name, " ", release));
    found.empty()
        ? warn("libraries",
               "none, so TensorRT, cuBLAS and the like are not served. See rgpud libraries add")
        : pass("libraries", control::joined(found, ", "));
  }

  // The system's own folders may hold libraries that were never meant to be served.
  void start_libraries(std::uint32_t user) {
    for (const libraries::Family& family : libraries::kFamilies) {
      for (const LibraryRelease& release :
           find_releases(family.name, Search::kNamedFoldersAndStore)) {
        const auto [status, report] = backend_->test_library(family.name, release, user);
        const std::string subject(family.name);
        const std::string words =
            text(version_text(release.version()),
                 release.cuda != 0 ? text(" for CUDA ", release.cuda) : "", " in ",
                 release.folder.string(), ": ",
                 report.empty() ? text("a process that loaded it ", describe_exit(status),
                                       ". Add it again with rgpud libraries add")
                                : report);
        if (status == 0 && !report.empty()) {
          pass(subject, words);
        } else if (WIFEXITED(status) && WEXITSTATUS(status) == kExitNoVerdict) {
          warn(subject, words);
        } else {
          fail(subject, words);
        }
      }
    }
  }

  const Options& options_;
  control::Loop loop_;
  state::Audit no_audit_{{}};
  pool::Pool pool_{.loop = loop_,
                   .folder = nullptr,
                   .audit = no_audit_,
                   .limits = {},
                   .devices = {},
                   .changed = [] {}};
  pool::Isolation isolation_{pool_, options_.tenant_users};
  std::optional<pool::Backend> backend_;
  control::Table table_;
  bool has_failed_ = false;
  bool has_tokens_ = false;
  bool is_running_ = false;
};

}  // namespace

int check(const Options& options) {
  log::start("rgpud", "off");
  return Checks(options).run();
}

}  // namespace rgpu::daemon
