#include "client/cli/doctor/verbs_packages.hpp"

#include <fstream>

#include "client/cli/capture.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/link/verbs/library.hpp"

namespace rgpu::cli::doctor {
namespace {

// Those that must come from one source. The last four are the providers of older OFEDs.
constexpr std::array kPackages{"libibverbs1", "libibverbs", "ibverbs-providers", "librdmacm1",
                               "librdmacm",   "rdma-core",  "libmlx4-1",         "libmlx5-1",
                               "libmlx4",     "libmlx5"};

struct Packages {
  void add(const std::string& name, const std::string& version) {
    if (std::ranges::count(kPackages, name) == 0) return;
    const std::string lower = control::lower_case(version);
    const bool is_ofed = lower.find("ofed") != lower.npos || lower.find("mlnx") != lower.npos;
    (is_ofed ? ofed : others).push_back(control::shown(text(name, " ", version)));
  }

  std::vector<std::string> ofed;
  std::vector<std::string> others;
};

void read_dpkg(const std::string& root, Packages& packages) {
  std::ifstream status(root + "/var/lib/dpkg/status");
  std::string name;
  bool is_installed = false;
  for (std::string line; std::getline(status, line);) {
    const std::string value = line.substr(line.find(' ') + 1);
    if (line.starts_with("Package: ")) name = value;
    if (line.starts_with("Status: ")) is_installed = value.ends_with(" installed");
    if (line.starts_with("Version: ") && is_installed) packages.add(name, value);
  }
}

// Its database is not text, so this works only from inside.
void read_rpm(Packages& packages) {
  const std::string rpm = find_on_path("rpm");
  if (rpm.empty() || access("/var/lib/dpkg/status", F_OK) == 0) return;
  const Captured list = capture({rpm, "-qa", "--qf", "%{NAME} %{VERSION}-%{RELEASE}\n"}, 20);
  for (const std::string_view line : split(list.output, '\n')) {
    const auto words = split(line, ' ');
    packages.add(text(words.front()), text(words.back()));
  }
}

}  // namespace

void check_verbs_packages(const std::string& root, Hardware hardware, Findings& findings) {
  Packages packages;
  read_dpkg(root, packages);
  if (root.empty()) read_rpm(packages);
  const std::string ofed = control::joined(packages.ofed, ", ");
  const std::string others = control::joined(packages.others, ", ");
  if (ofed.empty()) {
    return findings.ok("ofed", others.empty() ? "no verbs packages are installed"
                                              : "rdma-core, and no OFED: " + others);
  }
  if (others.empty() && !hardware.has_pvrdma) {
    return findings.ok("ofed", "Mellanox OFED, which has no provider for PVRDMA: " + ofed);
  }
  const std::string cause = others.empty()
                                ? text("Mellanox OFED (", ofed, ") has no provider for PVRDMA")
                                : text("Mellanox OFED (", ofed, ") is mixed with rdma-core (",
                                       others, "), and neither loads the other's providers");
  constexpr const char* kMend = "build the image that rgpu container --dockerfile IMAGE prints";
  if (verbs::Library::is_private()) {
    return findings.warn("ofed",
                         text(cause, ". rgpu has an rdma-core of its own; if the program's ",
                              "MPI or UCX needs the device too, ", kMend));
  }
  findings.add(
      hardware.has_rdma ? Verdict::kFailure : Verdict::kWarning, "ofed",
      text(cause, ". Use rgpu's client bundle, which has an rdma-core of its own, or ", kMend));
}

}  // namespace rgpu::cli::doctor
