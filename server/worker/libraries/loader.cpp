#include "server/worker/libraries/loader.hpp"

#include <dlfcn.h>
#include <library_types.h>
#include <link.h>
#include <unistd.h>

#include "proto/libraries/wire.hpp"
#include "server/libraries.hpp"
#include "server/libraries/family.hpp"
#include "server/log.hpp"

namespace rgpu::worker::libraries {
namespace {

namespace fs = std::filesystem;
using lib::Failure;
using rgpu::libraries::LibraryName;

constexpr const char* kRemedy =
    "On the server, run `rgpud libraries add PATH` with that release's wheel or image, or give "
    "rgpud its folder by --library-path";

Version version_of(const LibraryRelease& release) {
  return {release.major, release.minor, release.patch};
}

// Patch releases have the same interface.
bool suits(const Version& found, const Version& wanted) {
  return found[0] == wanted[0] && found[1] >= wanted[1];
}

// The program's own release gives its own results. The next one after it is the most likely to,
// and to run on the same driver. One that has to be loaded to tell its release comes last.
std::optional<LibraryRelease> choose(const std::vector<LibraryRelease>& releases,
                                     const Version& wanted) {
  std::optional<LibraryRelease> best;
  for (const LibraryRelease& release : releases) {
    if (!suits(version_of(release), wanted)) continue;
    if (wanted[1] < 0 || version_of(release) == wanted) return release;
    if (!best || release.minor < best->minor) best = release;
  }
  for (const LibraryRelease& release : releases) {
    if (!best && release.major == wanted[0] && release.minor < 0) best = release;
  }
  return best;
}

fs::path file_in(const LibraryRelease& release, std::string_view stem) {
  const std::string whole = text(stem, ".so.", version_text(version_of(release)));
  for (const std::string& name : names_in(release.folder)) {
    if (name == whole || name.starts_with(whole + ".")) return release.folder / name;
  }
  return release.folder / text(stem, ".so.", release.major);
}

// The loader names the first library that it cannot find, which may be of another family.
void* open_with_needs(const fs::path& path, const std::string& title, int depth = 0) {
  for (std::string supplied;;) {
    if (void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return handle;
    const std::string error = dlerror();
    const std::string needed = error.substr(0, error.find(':'));
    const auto name = LibraryName::parse(needed);
    const auto release =
        name ? choose(find_releases(name->family->name), {name->major, -1, -1}) : std::nullopt;
    if (!release || std::exchange(supplied, needed) == needed || depth > 3) {
      throw Refusal(Failure::kMissing,
                    text("the server cannot load its ", title, ": ", error, ". ", kRemedy));
    }
    open_with_needs(file_in(*release, name->stem), title, depth + 1);
  }
}

// Empty unless the driver is the CPU device, which has its own cuBLAS beside it.
fs::path cpu_blas(const Driver& driver, int major) {
  Dl_info file{};
  if (dladdr(reinterpret_cast<void*>(driver.cuInit), &file) == 0) return {};
  const fs::path path = fs::path(file.dli_fname).parent_path() / text("libcpu-blas.so.", major);
  std::error_code missing;
  return fs::exists(path, missing) ? path : fs::path();
}

[[noreturn]] void lack(const lib::Library& library, const Version& wanted, const std::string& has) {
  throw Refusal(Failure::kMissing,
                text("the program needs ", library.title, " ", version_text(wanted),
                     ", and the server has ", has, ". ", kRemedy));
}

// Libraries find each other by soname, so a process has room for only one release of each.
void* find_loaded(const lib::Library& library, const Version& wanted) {
  void* handle = dlopen(text(library.file, ".so.", wanted[0]).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* file = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &file) != 0) return nullptr;
  std::error_code error;
  const auto version = version_of_toolkit_file(library.family, wanted[0],
                                               fs::canonical(file->l_name, error).native());
  if (version && !suits(*version, wanted)) {
    lack(library, wanted, text("loaded ", version_text(*version), " for another library's sake"));
  }
  return handle;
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

LoadedLibrary::LoadedLibrary(const lib::Library& library, const Version& wanted,
                             const Driver& driver) {
  const fs::path own =
      library.family == std::string_view("cublas") ? cpu_blas(driver, wanted[0]) : fs::path();
  const auto releases =
      find_releases(library.family, own.empty() ? Search::kEverywhere : Search::kNamedFolders);
  if (!own.empty() && releases.empty()) {
    handle_ = open_with_needs(own, library.title);
    lacking_ = "the CPU device has only matrix products; use a server with a GPU";
    return;
  }
  const auto release = choose(releases, wanted);
  if (!release) {
    std::string list;
    for (const LibraryRelease& other : releases) {
      list += text(list.empty() ? "" : ", ", version_text(version_of(other)));
    }
    lack(library, wanted, list.empty() ? "none" : list);
  }
  const std::string title = text(library.title, " ", version_text(version_of(*release)));
  lacking_ = text("the server's ", title, " lacks it. ", kRemedy);
  if ((handle_ = find_loaded(library, wanted)) == nullptr) {
    // cuBLAS must not get the system's cuBLASLt, of another release.
    dlopen(file_in(*release, text(library.file, "Lt")).c_str(), RTLD_LAZY | RTLD_LOCAL);
    handle_ = open_with_needs(file_in(*release, library.file), title);
    log::info("loaded ", title, " from ", release->folder.string());
  }
  if (release->minor < 0 && wanted[1] >= 0) check_stated_release(library, handle_, wanted);
}

void* LoadedLibrary::address_of(const lib::Function& function) {
  std::atomic<void*>& known = addresses_[&function - lib::functions().data()];
  if (known == nullptr) known = dlsym(handle_, function.name);
  if (known != nullptr) return known;
  throw Refusal(Failure::kRefused, text(function.name, " is not served: ", lacking_));
}

}  // namespace rgpu::worker::libraries
