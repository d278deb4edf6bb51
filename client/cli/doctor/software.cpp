#include "client/cli/doctor/software.hpp"

#include <filesystem>

#include "client/cli/capture.hpp"
#include "client/cli/doctor/binaries.hpp"
#include "client/cli/doctor/inventory.hpp"
#include "client/embedded_runtime.hpp"
#include "proto/base/number.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli::doctor {
namespace {

using control::joined;
using control::shown;

constexpr const char* kCheck = "software";
constexpr const char* kOtherTags = "; of NGC's images, a tag from 24.05 on, or up to 20.12";

// The last generation of GPUs for which the libraries of that CUDA have machine code.
unsigned last_generation(const Version& cuda) {
  if (cuda < Version{9, -1, -1}) return 6;
  if (cuda < Version{11, -1, -1}) return 7;
  if (cuda < Version{12, -1, -1}) return 8;
  return cuda[0] == 12 && cuda[1] >= 0 && cuda[1] < 8 ? 9 : UINT_MAX;
}

class Judge {
 public:
  // Of the files in a folder any may be unused; the libraries that a program links with are not.
  Judge(const Inventory& inventory, bool all_are_used, const std::vector<Server>& pool,
        Findings& findings)
      : all_(inventory.components), all_are_used_(all_are_used), pool_(pool), findings_(findings) {}

  void judge_libraries() {
    for (const Component& component : all_) {
      if (!is_served(component)) {
        const bool has_other = std::ranges::any_of(all_, [&](const Component& other) {
          return other.family == component.family && is_served(other);
        });
        findings_.add(has_other && !all_are_used_ ? Verdict::kWarning : Verdict::kFailure, kCheck,
                      text(component.str(), " cannot be served, as it runs only on NVIDIA's own ",
                           "driver. ", remedy_for(component), kOtherTags));
      } else if (component.family == "cuda") {
        judge_runtime(component);
      } else if (is_replaced(component)) {
        judge_forwarded(component);
      } else {
        findings_.ok(kCheck, component.str() + " runs here, on rgpu's driver");
      }
    }
  }

  void judge_kernels(const std::string& path, const Kernels& kernels) {
    std::vector<std::string> built;
    for (const unsigned code : kernels.machine_code) built.push_back(text("sm_", code));
    for (const unsigned code : kernels.ptx) built.push_back(text("compute_", code));
    const Gpus gpus = gpus_without([&](unsigned gpu) { return kernels.run_on(gpu); });
    const std::string words = text(shown(path), " has kernels for ", joined(built, ", "));
    if (gpus.names.empty()) return findings_.ok(kCheck, words);
    findings_.add(gpus.are_all ? Verdict::kFailure : Verdict::kWarning, kCheck,
                  text(words, ", which do not run on ", joined(gpus.names, ", "),
                       ". Build it with nvcc -arch=sm_", gpus.architecture, gpus.other_way()));
  }

 private:
  struct Gpus {
    const char* other_way() const {
      return are_all ? "" : ", or choose other GPUs with --filter device.name=NAME";
    }

    std::vector<std::string> names;
    unsigned architecture = 0;  // of one of them
    bool are_all = true;
  };

  // A GPU whose architecture its server does not know is taken to fit.
  template <class Test>
  Gpus gpus_without(Test suits) const {
    Gpus gpus;
    for (const Server& server : pool_) {
      for (const control::Device& device : server.status.devices()) {
        if (device.architecture() == 0 || suits(device.architecture())) {
          gpus.are_all = false;
          continue;
        }
        gpus.architecture = device.architecture();
        const std::string name = text(shown(device.name()), " (sm_", gpus.architecture, ")");
        if (std::ranges::count(gpus.names, name) == 0) gpus.names.push_back(name);
      }
    }
    return gpus;
  }

  static bool is_replaced(const Component& component) {
    const int major = component.version[0];
    if (component.family == "cudnn") return major == 9;
    if (component.family == "tensorrt-rtx") return major == 1;
    return component.family == "tensorrt" ? major == 10 || major == 11 : major == 12 || major == 13;
  }

  static bool is_old_runtime(const Component& component) {
    return component.family == "cuda" && component.version < Version{11, 2, -1} &&
           !Binary(component.path).checks_driver();
  }

  // cuDNN 8 and TensorRT 8 were built for both sides of 11.2. cuDNN's main file has no runtime.
  bool is_served(const Component& component) const {
    if (is_replaced(component)) return true;
    if (component.family == "cuda") return is_old_runtime(component);
    const int last_old = component.family == "cublas" ? 10 : 7;
    std::string path = component.path;
    if (const std::size_t at = path.rfind("libcudnn.so.8"); at != path.npos) {
      path.insert(at + std::string_view("libcudnn").size(), "_ops_infer");
    }
    return (component.version[0] <= last_old || std::ranges::any_of(all_, is_old_runtime)) &&
           !Binary(path).checks_driver();
  }

  static const char* remedy_for(const Component& component) {
    if (component.family == "cudnn") return "Use cuDNN 9, or one for CUDA 11.1 or older";
    if (component.family == "tensorrt-rtx") return "Use TensorRT-RTX 1";
    if (component.family == "tensorrt")
      return "Use TensorRT 10 or 11, or one for CUDA 11.1 or older";
    return client::kWorkingVersions;
  }

  // The server can run a newer cuBLAS or cuDNN in an older one's place, but only the same TensorRT.
  void judge_forwarded(const Component& component) {
    const Version& wanted = component.version;
    const bool is_exact = component.family.starts_with("tensorrt");
    auto has_it = [&](const Server& server) {
      return std::ranges::any_of(server.status.libraries(), [&](const control::Library& library) {
        std::string_view release = library.release();
        const auto own = parse_version(release);
        if (library.name() != component.family || take_number(release) != wanted[0]) return false;
        return !own || wanted[2] < 0 || (is_exact ? *own == wanted : *own >= wanted);
      });
    };
    std::vector<std::string> lacking;
    for (const Server& server : pool_) {
      if (!has_it(server)) lacking.push_back(server.name);
    }
    if (lacking.empty()) return findings_.ok(kCheck, component.str() + " runs on the server");
    const bool is_needed = (all_are_used_ || is_exact) && lacking.size() == pool_.size();
    findings_.add(
        is_needed ? Verdict::kFailure : Verdict::kWarning, kCheck,
        text(component.str(), " runs on the server, and is missing on ", joined(lacking, ", "),
             ". There, run rgpud libraries add with its wheel, or with the image unpacked"));
  }

  void judge_runtime(const Component& runtime) {
    const int major = runtime.version[0];
    auto is_too_old = [&](const Server& server) {
      return server.status.cuda_version() / 1000 < major;
    };
    if (!pool_.empty() && std::ranges::all_of(pool_, is_too_old)) {
      return findings_.fail(kCheck,
                            text(runtime.str(), " is newer than every server's driver. Give ",
                                 "the servers a driver for CUDA ", major));
    }
    const unsigned last = last_generation(runtime.version);
    const Gpus gpus = gpus_without([&](unsigned gpu) { return gpu / 10 <= last; });
    if (gpus.names.empty()) return findings_.ok(kCheck, runtime.str() + " is served");
    // The driver can compile other code from its PTX.
    const bool has_tensorrt = std::ranges::count(all_, "tensorrt", &Component::family) != 0;
    findings_.add(gpus.are_all && has_tensorrt ? Verdict::kFailure : Verdict::kWarning, kCheck,
                  text(runtime.str(), " is too old for ", joined(gpus.names, ", "),
                       has_tensorrt ? ", on which its TensorRT does not run"
                                    : ", on which only kernels that have PTX run",
                       ". Use a CUDA that knows that GPU", gpus.other_way()));
  }

  const std::vector<Component>& all_;
  bool all_are_used_;
  const std::vector<Server>& pool_;
  Findings& findings_;
};

std::string name_of(const std::string& path) { return std::filesystem::path(path).filename(); }

// Empty unless the program is Python, or a script of it.
std::string python_of(const std::string& path, const Binary& binary) {
  if (binary.is_elf()) return name_of(path).starts_with("python") ? path : "";
  const std::string line = binary.interpreter();
  for (const std::string_view word : split(line, ' ')) {
    if (name_of(text(word)).starts_with("python")) return find_on_path(text(word));
  }
  return path.ends_with(".py") ? find_on_path("python3") : "";
}

void check_binary(const std::string& path, const Binary& binary, const std::vector<Server>& pool,
                  Findings& findings) {
  if (!binary.is_for_this_cpu() || binary.interpreter().find("musl") != std::string::npos) {
    return findings.fail(kCheck,
                         text(shown(path), " is not built for glibc on x86-64, and so cannot ",
                              "load rgpu's libraries. Use a build for that"));
  }
  auto embedded = [&](const std::string& file) {
    return text(shown(file),
                " has NVIDIA's CUDA runtime (11.2 or later) linked in statically, which ",
                "runs only on NVIDIA's own driver. ", client::remedy_for_embedded(file));
  };
  const bool embeds = binary.checks_driver();
  if (embeds) findings.fail(kCheck, embedded(path));
  Inventory inventory;
  for (const std::string& library : binary.libraries()) {
    inventory.add(library);
    // It fails only if it is called, and NVIDIA's own are replaced or have a message of their own.
    const std::string name = name_of(library);
    const bool is_nvidias = name.starts_with("libcu") || name.starts_with("libnv");
    if (!is_nvidias && Binary(library).checks_driver()) findings.warn(kCheck, embedded(library));
  }
  Judge judge(inventory, true, pool, findings);
  judge.judge_libraries();
  if (const Kernels kernels = binary.kernels(); !kernels.empty()) {
    judge.judge_kernels(path, kernels);
  } else if (!embeds && inventory.components.empty()) {
    findings.ok(kCheck, shown(path) + " is linked with no CUDA runtime, cuBLAS, cuDNN or TensorRT");
  }
}

void check_inventory(const Inventory& inventory, const std::string& place,
                     const std::vector<Server>& pool, Findings& findings) {
  Judge(inventory, false, pool, findings).judge_libraries();
  if (!inventory.components.empty()) return;
  findings.ok(kCheck, shown(place) + " has no CUDA runtime, cuBLAS, cuDNN or TensorRT");
}

}  // namespace

void check_program(const std::string& program, const std::vector<Server>& pool,
                   Findings& findings) {
  std::string path = find_on_path(program);
  if (path.empty()) path = program;
  if (std::error_code absent;
      !std::filesystem::is_regular_file(path, absent) || access(path.c_str(), R_OK) != 0) {
    return findings.fail(kCheck,
                         text("there is no program '", shown(program), "' to read. Give its ",
                              "path, or for an image or a folder, --image"));
  }
  const Binary binary(path);
  if (const std::string python = python_of(path, binary); !python.empty()) {
    Inventory inventory;
    inventory.add_python(python);
    check_inventory(inventory, python, pool, findings);
  } else if (binary.is_elf()) {
    check_binary(path, binary, pool, findings);
  } else {
    findings.warn(kCheck, text(shown(path), " is a script, and what it starts is not known. Name ",
                               "the program that uses CUDA"));
  }
}

void check_files(const std::string& root, const std::vector<Server>& pool, Findings& findings) {
  Inventory inventory;
  inventory.add_folder(root);
  check_inventory(inventory, "the image", pool, findings);
}

}  // namespace rgpu::cli::doctor
