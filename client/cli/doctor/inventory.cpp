#include "client/cli/doctor/inventory.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "proto/base/number.hpp"
#include "proto/base/settings.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli::doctor {
namespace {

namespace fs = std::filesystem;

struct Kind {
  std::string_view stem;
  std::string_view family;
  std::string_view title;
};

constexpr std::array kKinds{Kind{"libcudart", "cuda", "CUDA"},
                            Kind{"libcublas", "cublas", "cuBLAS"},
                            Kind{"libcudnn", "cudnn", "cuDNN"},
                            Kind{"libnvinfer", "tensorrt", "TensorRT"},
                            Kind{"libnvinfer_lean", "tensorrt", "lean TensorRT"},
                            Kind{"libtensorrt_rtx", "tensorrt-rtx", "TensorRT-RTX"}};

// In a container these are the host's.
constexpr std::array kNotOfImage{"/dev",  "/home", "/media", "/mnt",
                                 "/proc", "/run",  "/sys",   "/tmp"};

// A wheel's file has only the major version in its name.
Version version_in(std::string_view numbers, const Kind& kind, const fs::path& path) {
  Version version{-1, -1, -1};
  for (int& part : version) {
    part = take_number(numbers).value_or(-1);
    if (numbers.starts_with('.')) numbers.remove_prefix(1);
  }
  if (version[2] >= 0) return version;
  const fs::path folder = path.parent_path();
  const auto whole =
      kind.family.starts_with("tensorrt")
          ? version_of_package(version[0], folder.filename().native(),
                               names_in(folder.parent_path()))
          : version_of_toolkit_file(kind.family == "cuda" ? "cuda_runtime" : kind.family,
                                    version[0], path.native());
  // Every runtime of CUDA 11 is called 11.0.
  if (version[0] == 11) version[1] = -1;
  return whole.value_or(version);
}

}  // namespace

std::string Component::str() const {
  const bool has_no_patch = version[1] >= 0 && version[2] < 0;
  return text(title, " ", has_no_patch ? text(version[0], ".", version[1]) : version_text(version),
              " (", control::shown(path), ")");
}

// A wheel may put a tag after the stem.
void Inventory::add(const std::string& path) {
  constexpr std::string_view kSuffix = ".so.";
  std::error_code missing;
  const fs::path real = fs::weakly_canonical(path, missing);
  const std::string name = real.filename();
  const std::size_t suffix = name.find(kSuffix);
  const auto* kind =
      std::ranges::find(kKinds, name.substr(0, name.find_first_of(".-")), &Kind::stem);
  if (suffix == name.npos || kind == kKinds.end()) return;
  const Version version =
      version_in(std::string_view(name).substr(suffix + kSuffix.size()), *kind, real);
  const bool is_known = std::ranges::any_of(components, [&](const Component& other) {
    return other.path == real ||
           (other.family == kind->family && other.version == version && version[1] >= 0);
  });
  if (version[0] >= 0 && !is_known)
    components.push_back({kind->family, kind->title, version, real});
}

void Inventory::add_folder(const std::string& folder) {
  auto device_of = [](const fs::path& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
  };
  const dev_t own = device_of(folder);
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator
           next(folder, fs::directory_options::skip_permission_denied, error),
       end;
       next != end; next.increment(error)) {
    const fs::path& path = next->path();
    if (next->is_symlink(error)) continue;
    if (!next->is_directory(error)) {
      const std::string name = path.filename();
      if (name.starts_with("libcu") || name.starts_with("libnvinfer") ||
          name.starts_with("libtensorrt"))
        files.push_back(path);
    } else if (path.filename() == "stubs" || path.native().ends_with("/lib/rgpu") ||
               (folder == "/" && std::ranges::count(kNotOfImage, path.native()) != 0) ||
               device_of(path) != own) {
      next.disable_recursion_pending();
    }
  }
  std::ranges::sort(files);
  for (const std::string& file : files) add(file);
}

// By where it was found and not where it leads, which for a virtual environment is another place.
void Inventory::add_python(const std::string& interpreter) {
  const fs::path prefix = fs::absolute(interpreter).lexically_normal().parent_path().parent_path();
  std::error_code error;
  const bool is_environment =
      fs::exists(prefix / "pyvenv.cfg", error) || fs::exists(prefix / "conda-meta", error);
  std::vector<fs::path> prefixes{prefix};
  if (!is_environment)
    prefixes.insert(prefixes.end(), {prefix / "local", fs::path(setting("HOME")) / ".local"});
  for (const fs::path& next : prefixes) {
    for (const std::string& name : names_in(next / "lib")) {
      name.starts_with("python") ? add_folder(next / "lib" / name) : add(next / "lib" / name);
    }
  }
  for (const std::string_view folder : split(setting("PYTHONPATH"), ':')) {
    if (!folder.empty()) add_folder(text(folder));
  }
}

}  // namespace rgpu::cli::doctor
