#include "server/worker/config.hpp"

#include <dlfcn.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <set>
#include <thread>

#include "proto/base/text.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/trust/tls.hpp"
#include "server/common/file_exchange.hpp"
#include "server/common/places.hpp"
#include "server/worker/api/nvml/library.hpp"

namespace rgpu::worker {
namespace {

WorkerConfig orders;

// Distributions often give the device files to a group, such as video, and to nobody else.
std::vector<gid_t> device_groups() {
  std::set<gid_t> groups;
  for (const char* folder : {"/dev", "/dev/nvidia-caps"}) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      struct stat facts {};
      if (entry.path().filename().string().starts_with("nvidia") &&
          stat(entry.path().c_str(), &facts) == 0 && facts.st_gid != 0 &&
          (facts.st_mode >> 3 & ~facts.st_mode & (S_IROTH | S_IWOTH)) != 0) {
        groups.insert(facts.st_gid);
      }
    }
  }
  return {groups.begin(), groups.end()};
}

template <class Value>
void receive_from_daemon(Value& value, int flags) {
  if (recv(kDaemonDescriptor, &value, sizeof value, MSG_WAITALL | flags) != sizeof value)
    throw std::runtime_error("rgpud has stopped");
}

// The pause lets the client read the reason before it finds its sockets closed.
[[noreturn]] void refuse_other_build() {
  const std::string words =
      text("the server's files were replaced by those of rgpu ", kThisBuild.str(),
           " while another build of rgpud was running. Restart rgpud");
  const FrameHeader header{.type = FrameType::kGoodbye,
                           .body_size = static_cast<std::uint32_t>(words.size())};
  const std::string frame = string_of(header) + words;
  for (const int socket : {kLinkDescriptor, kSideDescriptor})
    send(socket, frame.data(), frame.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  throw std::runtime_error(words);
}

}  // namespace

// The libraries are loaded first, since the tenant's user may not be able to reach them. A failure
// to load one is reported by whoever needs it.
void become_tenant(const std::string& driver_path, std::uint32_t user) {
  dlopen(driver_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  dlopen(nvml_path(driver_path).c_str(), RTLD_NOW | RTLD_LOCAL);
  const std::vector<gid_t> groups = device_groups();
  if (chdir("/") != 0 || setgroups(groups.size(), groups.data()) != 0 ||
      setresgid(user, user, user) != 0 || setresuid(user, user, user) != 0) {
    throw std::runtime_error(text("cannot become user ", user, ": ", errno_text(errno)));
  }
  // The driver's cache of compiled kernels would otherwise be in rgpud's home.
  setenv("CUDA_CACHE_PATH", text("/proc/self/fd/", kCacheDescriptor, "/driver").c_str(), 1);
}

void give_up_privileges() {
  if (prctl(PR_SET_DUMPABLE, 0) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
    throw std::runtime_error(text("cannot give up privileges: ", errno_text(errno)));
}

void take_config(const std::string& driver_path) {
  tcp::limit_read_time(kDaemonDescriptor, std::chrono::seconds(kLinkTimeoutSeconds));
  std::array<std::uint64_t, 2> start{};
  receive_from_daemon(start, MSG_PEEK);
  if (start != std::array<std::uint64_t, 2>{kThisBuild.wire, sizeof orders}) refuse_other_build();
  receive_from_daemon(orders, 0);
  tcp::limit_read_time(kDaemonDescriptor, std::chrono::seconds(0));
  if (orders.needs_tls) tls::load(parts_folder() / tls::kModuleFile);
  if (orders.user != 0) become_tenant(driver_path, orders.user);
  if (orders.has_token) give_up_privileges();
  set_exchange_group(std::bit_cast<FileTicket::Key>(orders.tenant_key));
}

const WorkerConfig& config() { return orders; }

std::optional<Secret> tls_key(WorkerDescriptor descriptor) {
  if (!orders.is_encrypted) return std::nullopt;
  return orders.tls_keys.at(descriptor - kLinkDescriptor);
}

}  // namespace rgpu::worker
