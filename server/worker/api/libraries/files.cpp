#include "server/worker/api/libraries/files.hpp"

#include <dlfcn.h>
#include <link.h>

#include <set>

#include "proto/base/text.hpp"

namespace rgpu::worker::libraries {

namespace fs = std::filesystem;

// Patch releases have the same interface.
bool suits(const Version& found, const Version& wanted) {
  return found[0] == wanted[0] && found[1] >= wanted[1];
}

// The program's own release gives its own results. The next one after it is the most likely to,
// and to run on the same driver. One that has to be loaded to tell its release comes last.
std::optional<LibraryRelease> choose_release(const std::vector<LibraryRelease>& releases,
                                             const Version& wanted) {
  std::optional<LibraryRelease> best;
  for (const LibraryRelease& release : releases) {
    if (!suits(release.version(), wanted)) continue;
    if (wanted[1] < 0 || release.version() == wanted) return release;
    if (!best || release.minor < best->minor) best = release;
  }
  for (const LibraryRelease& release : releases) {
    if (!best && release.major == wanted[0] && release.minor < 0) best = release;
  }
  return best;
}

fs::path file_in(const LibraryRelease& release, std::string_view stem) {
  const std::string whole = text(stem, ".so.", version_text(release.version()));
  for (const std::string& name : names_in(release.folder)) {
    if (name == whole || name.starts_with(whole + ".")) return release.folder / name;
  }
  return release.folder / text(stem, ".so.", release.major);
}

fs::path loaded_file(const std::string& soname) {
  void* handle = dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* file = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &file) != 0) return {};
  return file->l_name;
}

std::optional<LibraryRelease> loaded_release(const rgpu::libraries::Family& family, int major) {
  for (const std::string_view member : split(family.members, ' ')) {
    const fs::path file = loaded_file(text(member, ".so.", major));
    if (file.empty()) continue;
    std::error_code error;
    const fs::path real = fs::canonical(file, error);
    const Version version = version_of_toolkit_file(family.component, major, real.native())
                                .value_or(Version{major, -1, -1});
    return LibraryRelease{major, version[1], version[2], file.parent_path()};
  }
  return std::nullopt;
}

// The loader names the first library that it cannot find.
void* open_with_needs(const fs::path& path, const std::string& title) {
  std::set<std::string> supplied;
  for (std::vector<fs::path> pending{path};;) {
    if (void* handle = dlopen(pending.back().c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      pending.pop_back();
      if (pending.empty()) return handle;
      continue;
    }
    const std::string error = dlerror();
    const std::string needed = error.substr(0, error.find(':'));
    const auto name = rgpu::libraries::LibraryName::parse(needed);
    auto release = name ? loaded_release(*name->family, name->major) : std::nullopt;
    if (name && !release) {
      release = choose_release(find_releases(name->family->name), {name->major, -1, -1});
    }
    if (!release || !supplied.insert(needed).second) {
      throw Refusal(lib::Failure::kMissing, load_failure(title, error));
    }
    pending.push_back(file_in(*release, name->stem));
  }
}

std::string load_failure(const std::string& title, const std::string& error, const char* remedy) {
  if (error.find("executable stack") != error.npos) {
    remedy =
        "Since 2.41, glibc gives a library no such stack. Use a later release of the library, or "
        "start rgpud with GLIBC_TUNABLES=glibc.rtld.execstack=2";
  } else if (error.ends_with("Permission denied")) {
    remedy = "On the server, let every user enter its folder and read it";
  }
  return text("the server cannot load its ", title, ": ", error, ". ", remedy);
}

}  // namespace rgpu::worker::libraries
