#include "server/worker/api/libraries/loader.hpp"

#include <dlfcn.h>
#include <library_types.h>
#include <unistd.h>

#include "proto/api/libraries/wire.hpp"
#include "server/common/log.hpp"
#include "server/store/family.hpp"
#include "server/worker/api/libraries/dependencies.hpp"

namespace rgpu::worker::libraries {
namespace {

namespace fs = std::filesystem;
using lib::Failure;

[[noreturn]] void lack(const lib::Library& library, const Version& wanted, const std::string& has) {
  throw Refusal(Failure::kMissing,
                text("the program needs ", library.title, " ", version_text(wanted),
                     ", and the server has ", has, ". ", kRemedy));
}

// A build for another CUDA version serves too, if the server has what that one needs.
LibraryRelease choose_build(const lib::Library& library, const Wanted& wanted,
                            const std::vector<LibraryRelease>& releases) {
  std::vector<LibraryRelease> fitting = releases;
  std::erase_if(fitting, [&](const LibraryRelease& one) { return !one.fits(wanted.cuda); });
  if (const auto release = choose_release(fitting, wanted.version)) return *release;
  if (const auto release = choose_release(releases, wanted.version)) return *release;
  std::string list;
  for (const LibraryRelease& other : releases) {
    list += text(list.empty() ? "" : ", ", version_text(other.version()));
  }
  lack(library, wanted.version, list.empty() ? "none" : list);
}

// Each of the libraries answers this without a GPU.
void check_stated_release(const lib::Library& library, void* handle, const Version& wanted) {
  using GetProperty = int (*)(libraryPropertyType, int*);
  const auto get =
      reinterpret_cast<GetProperty>(dlsym(handle, text(library.prefix, "GetProperty").c_str()));
  Version stated = {wanted[0], -1, -1};
  if (get != nullptr && get(PATCH_LEVEL, &stated[2]) == 0) get(MINOR_VERSION, &stated[1]);
  if (!suits(stated, wanted)) lack(library, wanted, version_text(stated));
}

}  // namespace

fs::path cpu_blas(const Driver& driver, int major) {
  Dl_info file{};
  if (dladdr(reinterpret_cast<void*>(driver.cuInit), &file) == 0) return {};
  const fs::path path = fs::path(file.dli_fname).parent_path() / text("libcpu-blas.so.", major);
  std::error_code missing;
  return fs::exists(path, missing) ? path : fs::path();
}

LoadedLibrary::LoadedLibrary(const lib::Library& library, const Wanted& wanted,
                             const Driver& driver) {
  const bool is_cublas = library.family == rgpu::libraries::kCublas.name;
  const fs::path own = is_cublas ? cpu_blas(driver, wanted.version[0]) : fs::path();
  const auto releases =
      find_releases(library.family, own.empty() ? Search::kEverywhere : Search::kNamedFolders);
  if (!own.empty() && releases.empty()) {
    handle_ = open_with_needs(own, library.title);
    lacking_ = "the CPU device has only matrix products; use a server with a GPU";
    return;
  }
  const auto loaded =
      loaded_release(rgpu::libraries::family_named(library.family), wanted.version[0]);
  if (loaded && loaded->minor >= 0 && !suits(loaded->version(), wanted.version)) {
    lack(library, wanted.version,
         text("loaded ", version_text(loaded->version()), " for another library's sake"));
  }
  const LibraryRelease release = loaded ? *loaded : choose_build(library, wanted, releases);
  const std::string title = text(library.title, " ", version_text(release.version()));
  lacking_ = text("the server's ", title, " lacks it. ", kRemedy);
  if (is_cublas) prepare_for_cublas(release);
  handle_ = open_with_needs(file_in(release, library.file), title);
  if (library.family == rgpu::libraries::kCudnn.name) {
    warning_ = complete_cudnn(release, handle_, wanted.cublas);
  }
  log::info("loaded ", title, " from ", release.folder.string());
  if (release.minor < 0 && wanted.version[1] >= 0) {
    check_stated_release(library, handle_, wanted.version);
  }
}

void* LoadedLibrary::address_of(const lib::Function& function) {
  std::atomic<void*>& known = addresses_[&function - lib::functions().data()];
  if (known == nullptr) known = dlsym(handle_, function.name);
  if (known != nullptr) return known;
  throw Refusal(Failure::kRefused, text(function.name, " is not served: ", lacking_));
}

}  // namespace rgpu::worker::libraries
