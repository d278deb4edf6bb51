#include "client/cli/run/environment.hpp"

#include <algorithm>
#include <cstdlib>

#include "proto/base/install_tree.hpp"
#include "proto/base/process.hpp"
#include "proto/base/settings.hpp"

namespace rgpu::cli {
namespace {

// The loader passes over a longer entry of LD_AUDIT without a word.
constexpr std::size_t kLongestAuditPath = 254;

enum class Place { kFirst, kLast };

void add_to_list(const char* variable, const std::string& entry, Place place,
                 const char* separator = ":") {
  const std::string_view list = setting(variable);
  const auto entries = split(list, *separator);
  if (!entries.empty() && (place == Place::kFirst ? entries.front() : entries.back()) == entry) {
    return;
  }
  const std::string value = list.empty()             ? entry
                            : place == Place::kFirst ? text(entry, separator, list)
                                                     : text(list, separator, entry);
  setenv(variable, value.c_str(), 1);
}

// Last, so that the user's own interposers and sanitizers keep their place. LD_PRELOAD is split at
// spaces too, so such a path is left for the loader to find. The folder also serves
// dlopen("libcuda.so"), and tools that look for the library on disk.
void preload(const std::filesystem::path& library) {
  add_to_list("LD_LIBRARY_PATH", library.parent_path(), Place::kFirst);
  const bool has_space = library.string().find(' ') != std::string::npos;
  add_to_list("LD_PRELOAD", has_space ? library.filename() : library, Place::kLast);
}

// nvcc links the runtime statically by default, and rgpu cannot replace that one.
void make_nvcc_link_shared_runtime() {
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    for (std::string_view flag : split(setting(variable), ' ')) {
      flag = flag.substr(0, flag.find('='));
      if (flag == "-cudart" || flag == "--cudart") return;
    }
  }
  add_to_list("NVCC_APPEND_FLAGS", "-cudart=shared", Place::kLast, " ");
}

}  // namespace

ShimEnvironment::ShimEnvironment(bool audits) : preloads_{installed(kShimPart)} {
  const std::string shim = preloads_.front();
  if (shim.find_first_of(":;") != std::string::npos) {
    throw std::runtime_error(text("the dynamic loader cannot be given ", shim, ", because it ",
                                  "splits paths at ':' and ';'. Move rgpu to a path without them"));
  }
  linker_folder_ = installed(kLinkerPart);
  python_folder_ = installed(kPythonPart);
  tools_folder_ = installed(kToolsPart);
  if (audits) audit_module_ = installed(kAuditPart);
  if (audit_module_.string().size() > kLongestAuditPath) audit_module_.clear();
  if (audit_module_.empty()) {
    std::transform(kRuntimeParts.begin(), kRuntimeParts.end(), std::back_inserter(preloads_),
                   installed);
    libraries_folder_ = installed(kLibrariesPart);
  }
}

void ShimEnvironment::enter() const {
  for (const auto& library : preloads_) preload(library);
  // Their folder is on no search path, where it would hide CUDA 11.1's libraries too.
  if (!libraries_folder_.empty() && libraries_folder_.string().find(' ') == std::string::npos) {
    for (const char* file : kNewLibraries) {
      add_to_list("LD_PRELOAD", libraries_folder_ / file, Place::kLast);
    }
  }
  if (!audit_module_.empty()) {
    add_to_list("LD_AUDIT", audit_module_, Place::kLast);
    add_to_list("GLIBC_TUNABLES", kStaticTlsTunable, Place::kFirst);
  }

  // GCC's AddressSanitizer refuses to start after any preloaded library. Later options win.
  // With an audit module, libraries' thread-local storage comes from malloc, and its leak check
  // crashes on the size that it guesses for such a block.
  add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0,intercept_tls_get_addr=0", Place::kFirst);

  // NVIDIA's Python packages have no libcudart.so for that flag's -lcudart, and a machine without
  // a driver has no libcuda.so. The linker looks here after the folders that it is given.
  make_nvcc_link_shared_runtime();
  add_to_list("LIBRARY_PATH", linker_folder_, Place::kLast);

  // First, because Python runs only the first sitecustomize that it finds. Ours runs the next.
  add_to_list("PYTHONPATH", python_folder_, Place::kFirst);

  // First, because NVIDIA's nvidia-smi does not run on rgpu's NVML. Without a PATH there is a
  // default one, which this would replace.
  if (!setting("PATH").empty()) add_to_list("PATH", tools_folder_, Place::kFirst);
}

}  // namespace rgpu::cli
