#include "server/worker/health/library_test.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

#include "proto/base/install_tree.hpp"
#include "proto/base/number.hpp"
#include "server/common/log.hpp"
#include "server/worker/api/libraries/dependencies.hpp"
#include "server/worker/api/libraries/loader.hpp"
#include "server/worker/api/libraries/start_failure.hpp"
#include "server/worker/api/tensorrt/library.hpp"
#include "server/worker/config.hpp"

namespace rgpu::worker {
namespace {

constexpr unsigned kLibraryTestSeconds = 120;
constexpr int kDefaultGenerator = 100;  // CURAND_RNG_PSEUDO_DEFAULT; the others take no such thing

struct LibraryFinding {
  std::string words = "loads";
  bool is_warning = false;
};

LibraryFinding start_c_libraries(const Driver& driver, std::string_view family,
                                 const LibraryRelease& release) {
  LibraryFinding finding;
  for (const lib::Function& function : lib::functions()) {
    const lib::Library& library = lib::libraries()[function.library];
    if (library.family != family || !libraries::makes_handle(function)) continue;
    libraries::LoadedLibrary loaded(library, {release.version(), release.cuda}, driver);
    const auto make = reinterpret_cast<int (*)(void**, int)>(loaded.address_of(function));
    if (!loaded.warning().empty()) finding = {loaded.warning(), true};
    // NVIDIA's libraries accept only NVIDIA's driver.
    if (!libraries::cpu_blas(driver, 12).empty()) continue;
    void* handle = nullptr;
    if (const int status = make(&handle, kDefaultGenerator); status != 0) {
      const std::string words = libraries::explain_start_failure(driver, function, status);
      if (words.find("ALLOC") != words.npos) return {words, true};
      throw std::runtime_error(words);
    }
    if (!finding.is_warning) finding.words = "loads, and makes a handle";
  }
  return finding;
}

// A release may be meant only to run engines, so what the builder or a plugin lacks is a warning.
LibraryFinding start_tensorrt(std::string_view family, const LibraryRelease& release) {
  LibraryFinding finding;
  auto has = [&](std::string_view stem) { return exists(libraries::file_in(release, stem)); };
  for (const trt::Product& product : trt::kProducts) {
    if (product.family != family || !has(product.main)) continue;
    const TensorRtLibrary library(product, {release.major, release.minor, release.patch},
                                  release.cuda);
    library.function("createInferRuntime_INTERNAL");
    try {
      if (!product.parser.empty()) {
        library.function("createInferBuilder_INTERNAL");
        library.function("createNvOnnxParser_INTERNAL");
      }
      if (!product.plugins.empty()) library.function("initLibNvInferPlugins");
      for (const std::filesystem::path& plugin : library.plugin_files()) {
        if (dlopen(plugin.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) continue;
        throw trt::Refusal(libraries::load_failure("plugin", dlerror(), "Mend or remove it"));
      }
    } catch (const trt::Refusal& refusal) {
      finding = {refusal.what(), true};
    }
  }
  return finding;
}

LibraryFinding start_release(const Driver& driver, const rgpu::libraries::Family& family,
                             std::string_view name) {
  const std::vector<LibraryRelease> releases = find_releases(family.name, Search::kNamedFolders);
  const auto release = std::ranges::find(
      releases, name, [](const LibraryRelease& one) { return version_text(one.version()); });
  if (release == releases.end()) {
    throw std::runtime_error("tenants cannot see it. Let every user enter its folder and read it");
  }
  if (family.has_tables) return start_tensorrt(family.name, *release);
  const bool is_called =
      std::ranges::count(lib::libraries(), family.name, &lib::Library::family) != 0;
  if (is_called) return start_c_libraries(driver, family.name, *release);
  libraries::open_with_needs(libraries::file_in(*release, family.main), std::string(family.name));
  if (family.name == rgpu::libraries::kNvrtc.name) {
    const std::string lack = libraries::load_nvrtc(release->major, release->folder);
    if (!lack.empty()) throw std::runtime_error(lack);
  }
  return {};
}

}  // namespace

int start_library(const std::string& driver_path, std::string_view user, std::string_view family,
                  std::string_view release) {
  // A library's own words go to stderr.
  const int report = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  alarm(kLibraryTestSeconds);
  try {
    log::start("worker", "off");
    if (user != "0") become_tenant(driver_path, leading_number<std::uint32_t>(user).value());
    const LibraryFinding finding =
        start_release(Driver(driver_path), rgpu::libraries::family_named(family), release);
    dprintf(report, "%s", finding.words.c_str());
    return finding.is_warning ? kExitNoVerdict : 0;
  } catch (const std::exception& error) {
    dprintf(report, "%s", error.what());
    return 1;
  }
}

}  // namespace rgpu::worker
