#include "client/cli/doctor/rdma.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include "client/cli/container/host.hpp"
#include "client/cli/doctor/verbs_packages.hpp"
#include "proto/api/release.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/link/verbs/device.hpp"
#include "proto/link/verbs/ports/ports.hpp"

namespace rgpu::cli::doctor {
namespace {

using control::joined;

constexpr const char* kPci = "/sys/bus/pci/devices/";
constexpr const char* kVerbs = "/sys/class/infiniband_verbs/";
constexpr std::string_view kPvrdma = "0x15ad:0x0820";
constexpr std::string_view kVmxnet3 = "0x15ad:0x07b0";

std::string pci_id(const std::string& place) {
  return text(first_line(text(kPci, place, "/vendor")), ":",
              first_line(text(kPci, place, "/device")));
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// With the remedy; empty if nothing is wrong.
std::string fault_of_adapter(const std::string& place, const std::string& partner) {
  const std::string adapter = "the PVRDMA adapter at " + place;
  if (pci_id(partner) != kVmxnet3) {
    return text(adapter, " has no paired vmxnet3 at ", partner, ". In vSphere, remove the adapter ",
                "and add a network adapter of the type PVRDMA, which has both");
  }
  if (!exists(text(kPci, partner, "/driver"))) {
    return text(adapter, " needs its paired vmxnet3 at ", partner,
                ", which has no driver. As root ",
                "on the host, run modprobe vmxnet3; modprobe -r vmw_pvrdma; modprobe vmw_pvrdma");
  }
  if (exists(text(kPci, place, "/driver"))) return {};
  if (exists("/sys/module/vmw_pvrdma")) {
    return text("the module vmw_pvrdma is loaded, but has not taken ", adapter, ". See dmesg, and ",
                "as root on the host, run modprobe -r vmw_pvrdma; modprobe vmw_pvrdma");
  }
  return text(
      "the module vmw_pvrdma is not loaded for ", adapter, ". As root on the host, run ",
      "modprobe vmw_pvrdma. Ubuntu has it in linux-modules-extra-$(uname -r), and Debian's ",
      "kernels leave it out");
}

class Path {
 public:
  Path(const Options& options, Findings& findings) : options_(options), findings_(findings) {}

  bool check(const std::string& root) {
    bool is_open = check_device() && check_nodes();
    check_verbs_packages(root, {has_pvrdma_, !devices_.empty()}, findings_);
    is_open = is_open && check_provider() && check_port();
    return !devices_.empty() && check_locked_memory() && is_open;
  }

 private:
  bool check_device() {
    devices_ = names_in("/sys/class/infiniband");
    for (const std::string& place : names_in(kPci)) {
      if (pci_id(place) != kPvrdma) continue;
      has_pvrdma_ = true;
      const std::string partner = place.substr(0, place.size() - 1) + "0";
      const std::string fault = fault_of_adapter(place, partner);
      fault.empty() ? findings_.ok("device", text("PVRDMA at ", place, ", with vmw_pvrdma, and ",
                                                  "paired with the vmxnet3 at ", partner))
                    : findings_.fail("device", fault);
    }
    if (has_pvrdma_) return !devices_.empty();
    if (!devices_.empty()) {
      findings_.ok("device", joined(devices_, ", "));
      return true;
    }
    const bool is_needed = options_.transports == std::vector{client::Transport::kRdma};
    findings_.add(
        is_needed ? Verdict::kFailure : Verdict::kWarning, "device",
        "there is no RDMA device, so other hosts are reached only by TCP. In vSphere, add "
        "a network adapter of the type PVRDMA; for a card, load its driver, such as mlx5_ib");
    return false;
  }

  // A container may be given only some.
  bool check_nodes() {
    std::vector<std::string> nodes;
    std::vector<std::string> faults;
    for (const std::string& name : names_in(kVerbs)) {
      if (!name.starts_with("uverbs")) continue;
      const std::string node = "/dev/infiniband/" + name;
      const std::string device = first_line(text(kVerbs, name, "/ibdev"));
      const std::string fault =
          exists(node) ? why_closed(node)
                       : text(device, " has no node ", node, ". Start the container with --device ",
                              node, ", as rgpu container does; on a host, run udevadm trigger");
      fault.empty() ? nodes.push_back(node) : faults.push_back(fault);
      if (fault.empty()) reachable_.push_back(device);
    }
    if (nodes.empty() && faults.empty()) {
      faults.emplace_back(
          "the kernel offers programs no verbs. As root on the host, run modprobe ib_uverbs");
    }
    for (const std::string& fault : faults) {
      findings_.add(nodes.empty() ? Verdict::kFailure : Verdict::kWarning, "nodes", fault);
    }
    if (!nodes.empty()) findings_.ok("nodes", joined(nodes, ", "));
    return !nodes.empty();
  }

  bool check_provider() try {
    std::vector<std::string> served;
    for (const verbs::DeviceList list; const ibv_device* device : list.devices()) {
      served.emplace_back(device->name);
    }
    for (const std::string& device : reachable_) {
      if (std::ranges::count(served, device) != 0) continue;
      findings_.add(served.empty() ? Verdict::kFailure : Verdict::kWarning, "provider",
                    verbs::lack_of_provider(device));
    }
    if (!served.empty()) {
      findings_.ok("provider", text(verbs::Library::path(), " serves ", joined(served, ", ")));
    }
    return !served.empty();
  } catch (const LinkError& error) {
    findings_.fail("provider", error.what());
    return false;
  }

  bool check_port() try {
    const auto ports = verbs::ports_called(verbs::find_ports(), options_.rdma_port);
    verbs::choose_port(ports, {options_.rdma_port});
    for (const verbs::Port& port : ports) describe(port);
    return true;
  } catch (const LinkError& error) {
    findings_.fail("port", error.what());
    return false;
  }

  void describe(const verbs::Port& port) try {
    constexpr int kUsualMtu = 1024;  // of an interface with 1500
    const verbs::Choice choice = verbs::choose_port({port}, {});
    const int mtu = 128 << port.mtu;
    const std::string words = text(choice.str(), " is active, with MTU ", mtu);
    const std::string interface = port.interfaces.empty() ? "INTERFACE" : port.interfaces.front();
    if (choice.gid.fabric != verbs::kInfiniBand && verbs::is_link_local(choice.gid.gid)) {
      findings_.warn("port", text(words, ", but has only a link-local GID. Give it an address: ip ",
                                  "address add ADDRESS/PREFIX dev ", interface));
    } else if (mtu < kUsualMtu) {
      findings_.warn("port", text(words, ", which is slow. Run ip link set ", interface,
                                  " mtu 4200, and give the switches and the server the same"));
    } else {
      findings_.ok("port", words);
    }
  } catch (const LinkError& error) {
    findings_.warn("port", error.what());
  }

  // A privileged process is not held to its limit, so the kernel is asked. No page is touched.
  static bool can_lock(std::size_t bytes) {
    void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    return memory != MAP_FAILED && munmap(memory, bytes) == 0;
  }

  bool check_locked_memory() {
    constexpr std::size_t kLeast = 64 << 10;
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY || can_lock(limit.rlim_cur + kLeast)) {
      findings_.ok("memlock", "there is no limit on locked memory");
      return true;
    }
    const bool is_enough = limit.rlim_cur >= kLeast;
    findings_.add(is_enough ? Verdict::kWarning : Verdict::kFailure, "memlock",
                  text("the limit on locked memory is ", limit.rlim_cur >> 10, " KiB, ",
                       is_enough ? "and pinned memory beyond it is copied" : "too low for RDMA",
                       ". Put '* - memlock unlimited' in /etc/security/limits.conf and log in ",
                       "again, or start the container with --ulimit memlock=-1"));
    return is_enough;
  }

  const Options& options_;
  Findings& findings_;
  bool has_pvrdma_ = false;
  std::vector<std::string> devices_;    // in the kernel
  std::vector<std::string> reachable_;  // of those, the ones whose nodes open
};

}  // namespace

bool check_rdma(const Options& options, const std::string& root, Findings& findings) {
  if (std::ranges::count(options.transports, client::Transport::kRdma) != 0) {
    return Path(options, findings).check(root);
  }
  findings.skip("device", "--transport leaves RDMA out");
  return false;
}

}  // namespace rgpu::cli::doctor
