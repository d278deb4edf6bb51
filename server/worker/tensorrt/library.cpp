#include "server/worker/tensorrt/library.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <fstream>
#include <set>

#include "server/libraries.hpp"
#include "server/log.hpp"

namespace rgpu::worker {
namespace {

namespace fs = std::filesystem;
using trt::Refusal;
using trt::Release;

std::string spell(Release release) {
  if (release.minor < 0) return text(release.major);
  return text(release.major, ".", release.minor, ".", release.patch);
}

std::string spell(const std::set<Release>& releases) {
  std::string list;
  for (const Release release : releases) list += (list.empty() ? "" : ", ") + spell(release);
  return list.empty() ? "none" : list;
}

std::set<fs::path> files_in(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) files.insert(entry.path());
  return files;
}

std::map<Release, fs::path> find_tables() {
  std::map<Release, fs::path> tables;
  for (const fs::path& folder : table_folders()) {
    for (const fs::path& file : files_in(folder)) {
      Release found;
      std::sscanf(file.filename().c_str(), "%4d.%4d.%4d", &found.major, &found.minor, &found.patch);
      if (file.filename() == spell(found) + ".txt") tables.emplace(found, file);
    }
  }
  return tables;
}

std::string read_whole(const fs::path& path) {
  std::ifstream file(path);
  if (!file) throw Refusal(text("the server cannot read ", path.string(), ": ", errno_text(errno)));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

TensorRtLibrary::TensorRtLibrary(Release wanted) {
  choose(wanted);
  const auto version = reinterpret_cast<std::int32_t (*)()>(function("getInferLibVersion"))();
  const Release found{version / 10000, version / 100 % 100, version % 100};
  if (found != release_) {
    throw Refusal(text("the program needs TensorRT ", spell(release_),
                       ", but the server's copy in ", folder_.string(), " is really ", spell(found),
                       ". Replace it with `rgpud libraries add PATH`"));
  }
  log::info("loaded TensorRT ", spell(release_), " from ", folder_.string());
}

void TensorRtLibrary::choose(Release wanted) {
  const std::map<Release, fs::path> tables = find_tables();
  std::set<Release> described;
  for (const auto& [release, file] : tables) described.insert(release);
  std::map<Release, fs::path> folders;
  std::set<Release> installed;
  release_ = wanted;
  for (const LibraryRelease& found : find_releases("tensorrt")) {
    const Release release{found.major, found.minor, found.patch};
    folders.emplace(release, found.folder);
    installed.insert(release);
    if (wanted.minor < 0 && release.major == wanted.major && tables.contains(release)) {
      release_ = std::max(release_, release);
    }
  }
  if (release_.minor >= 0 && !tables.contains(release_)) {
    throw Refusal(text("the program needs TensorRT ", spell(release_), ", and the server has no ",
                       "table of that release's interface. It has those of ", spell(described),
                       ". On the server, run `rgpud libraries add-table PATH` with the headers of ",
                       "the program's image"));
  }
  if (!folders.contains(release_)) {
    throw Refusal(
        text("the program needs TensorRT ", spell(release_), ", and the server has ",
             spell(installed), ". On the server, run `rgpud libraries add PATH` with ",
             "that release's wheel or image, or give rgpud its folder by --library-path"));
  }
  folder_ = folders[release_];
  const fs::path& table = tables.at(release_);
  table_ = read_whole(table);
  notes_ = read_whole(fs::read_symlink("/proc/self/exe").parent_path() / "tensorrt/notes.txt");
  try {
    if (interface_.emplace(table_, notes_).table().release() != spell(release_)) {
      throw trt::BadTable("it is another release's");
    }
  } catch (const trt::BadTable& error) {
    throw Refusal(text("the server's table ", table.string(), " cannot be used: ", error.what(),
                       ". Write it again with `rgpud libraries add-table PATH`"));
  }
}

fs::path TensorRtLibrary::path_of(std::string_view stem) const {
  const fs::path whole = folder_ / text(stem, ".so.", spell(release_));
  std::error_code missing;
  return fs::exists(whole, missing) ? whole : folder_ / text(stem, ".so.", release_.major);
}

// The other two need libnvinfer by its soname, and get the one that is loaded.
void* TensorRtLibrary::open(std::string_view stem) const {
  void* library = dlopen(path_of(stem).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    throw Refusal(text("the server cannot load its TensorRT ", spell(release_), ": ", dlerror(),
                       ". Add the whole release again with `rgpud libraries add PATH`"));
  }
  return library;
}

void* TensorRtLibrary::function(const std::string& name) const {
  // If the parser wants the standard plugins, it must not get the system's, of another release.
  if (name.starts_with("createNvOnnx")) dlopen(path_of("libnvinfer_plugin").c_str(), RTLD_LAZY);
  void* library = open(name.find("Onnx") != std::string::npos ? "libnvonnxparser"
                       : name == "initLibNvInferPlugins"      ? "libnvinfer_plugin"
                                                              : "libnvinfer");
  void* found = dlsym(library, name.c_str());
  if (found == nullptr) throw Refusal(text("the server's TensorRT ", spell(release_), " lacks it"));
  return found;
}

void TensorRtLibrary::load_plugins() {
  for (const fs::path& file : files_in(folder_ / "plugins")) {
    if (file.filename().string().find(".so") == std::string::npos) continue;
    if (dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
      log::warn("a TensorRT plugin cannot be loaded: ", dlerror());
    }
  }
}

std::string TensorRtLibrary::find_file(const char* path) const {
  const fs::path name = fs::path(path).filename();
  for (const fs::path& folder : {folder_ / "libraries", folder_ / "plugins"}) {
    if (files_in(folder).contains(folder / name)) return folder / name;
  }
  if (name.string().starts_with("libnvinfer_") && files_in(folder_).contains(folder_ / name)) {
    return folder_ / name;
  }
  throw Refusal(text("a library runs on the server, which has no ", name.string(), ". Copy it to ",
                     (folder_ / "libraries").string(), " there"));
}

}  // namespace rgpu::worker
