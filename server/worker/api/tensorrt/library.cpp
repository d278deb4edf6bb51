#include "server/worker/api/tensorrt/library.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <fstream>
#include <set>

#include "server/common/log.hpp"
#include "server/worker/api/libraries/dependencies.hpp"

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

std::map<Release, fs::path> find_tables(std::string_view prefix) {
  std::map<Release, fs::path> tables;
  for (const fs::path& folder : table_folders()) {
    for (const fs::path& file : files_in(folder)) {
      const std::string name = file.filename();
      if (!name.starts_with(prefix)) continue;
      Release found;
      std::sscanf(&name[prefix.size()], "%4d.%4d.%4d", &found.major, &found.minor, &found.patch);
      if (name == text(prefix, spell(found), ".txt")) tables.emplace(found, file);
    }
  }
  return tables;
}

fs::path path_of(const fs::path& folder, std::string_view stem, Release release) {
  const fs::path whole = folder / text(stem, ".so.", spell(release));
  std::error_code missing;
  return fs::exists(whole, missing) ? whole : folder / text(stem, ".so.", release.major);
}

std::string read_whole(const fs::path& path) {
  std::ifstream file(path);
  if (!file) throw Refusal(text("the server cannot read ", path.string(), ": ", errno_text(errno)));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

TensorRtLibrary::TensorRtLibrary(const trt::Product& product, Release wanted, int cuda)
    : product_(product) {
  choose(wanted, cuda);
  libraries::prepare_for_tensorrt(build_);
  const auto version = reinterpret_cast<std::int32_t (*)()>(function("getInferLibVersion"))();
  const Release found{version / 10000, version / 100 % 100, version % 100};
  if (found != release_) {
    throw Refusal(text("the program needs ", title(), ", but the server's copy in ",
                       build_.folder.string(), " is really ", spell(found),
                       ". Replace it with `rgpud libraries add PATH`"));
  }
  log::info("loaded ", title(), " from ", build_.folder.string());
}

void TensorRtLibrary::choose(Release wanted, int cuda) {
  const std::map<Release, fs::path> tables = find_tables(product_.table_prefix);
  std::set<Release> described;
  for (const auto& [release, file] : tables) described.insert(release);
  std::map<Release, LibraryRelease> builds;
  std::set<Release> installed;
  release_ = wanted;
  for (const LibraryRelease& found : find_releases_for(product_.family, cuda)) {
    const Release release{found.major, found.minor, found.patch};
    // A folder may have only the full runtime, or only the lean one.
    std::error_code missing;
    if (!fs::exists(path_of(found.folder, product_.main, release), missing)) continue;
    builds.emplace(release, found);
    installed.insert(release);
    if (wanted.minor < 0 && release.major == wanted.major && tables.contains(release)) {
      release_ = std::max(release_, release);
    }
  }
  if (release_.minor >= 0 && !tables.contains(release_)) {
    throw Refusal(text("the program needs ", title(), ", and the server has no ",
                       "table of that release's interface. It has those of ", spell(described),
                       ". On the server, run `rgpud libraries add-table PATH` with the headers of ",
                       "the program's image, or the wheel of its Python bindings"));
  }
  if (!builds.contains(release_)) {
    throw Refusal(
        text("the program needs ", title(), ", and the server has ", spell(installed),
             ". On the server, run `rgpud libraries add PATH` with ",
             "that release's wheel or image, or give rgpud its folder by --library-path"));
  }
  build_ = builds[release_];
  const fs::path& table = tables.at(release_);
  table_ = read_whole(table);
  notes_ = read_whole(fs::read_symlink("/proc/self/exe").parent_path() / "tensorrt/notes.txt");
  try {
    if (interface_.emplace(table_, notes_).table().release() !=
        text(product_.table_prefix, spell(release_))) {
      throw trt::BadTable("it is another release's");
    }
  } catch (const trt::BadTable& error) {
    throw Refusal(text("the server's table ", table.string(), " cannot be used: ", error.what(),
                       ". Write it again with `rgpud libraries add-table PATH`"));
  }
}

std::string TensorRtLibrary::title() const { return text(product_.title, " ", spell(release_)); }

// The others need the main library by its soname, and get the one that is loaded. A plugin that was
// not linked with it finds its functions as it would in a program that was.
void* TensorRtLibrary::open(std::string_view stem) const {
  const int scope = stem == product_.main ? RTLD_GLOBAL : RTLD_LOCAL;
  void* library = dlopen(path_of(build_.folder, stem, release_).c_str(), RTLD_LAZY | scope);
  if (library == nullptr) {
    throw Refusal(libraries::load_failure(
        title(), dlerror(), "Add the whole release again with `rgpud libraries add PATH`"));
  }
  return library;
}

void* TensorRtLibrary::function(const std::string& name) const {
  // If the parser wants the standard plugins, it must not get the system's, of another release.
  if (name.starts_with("createNvOnnx") && !product_.plugins.empty()) {
    dlopen(path_of(build_.folder, product_.plugins, release_).c_str(), RTLD_LAZY);
  }
  if (name.starts_with("createInferBuilder")) {
    const std::string lack = libraries::builders_lack(build_, title());
    if (!lack.empty()) throw Refusal(lack);
  }
  const std::string_view stem = name.find("Onnx") != std::string::npos ? product_.parser
                                : name == "initLibNvInferPlugins"      ? product_.plugins
                                                                       : product_.main;
  void* found = stem.empty() ? nullptr : dlsym(open(stem), name.c_str());
  if (found == nullptr) throw Refusal(text("the server's ", title(), " lacks it"));
  return found;
}

std::vector<fs::path> TensorRtLibrary::plugin_files() const {
  std::vector<fs::path> files;
  for (const fs::path& file : files_in(build_.folder / "plugins")) {
    if (file.filename().string().find(".so") != std::string::npos) files.push_back(file);
  }
  return files;
}

std::string TensorRtLibrary::find_file(const char* path) const {
  const fs::path name = fs::path(path).filename();
  for (const fs::path& folder : {build_.folder / "libraries", build_.folder / "plugins"}) {
    if (files_in(folder).contains(folder / name)) return folder / name;
  }
  if (name.string().starts_with("libnvinfer_") &&
      files_in(build_.folder).contains(build_.folder / name)) {
    return build_.folder / name;
  }
  throw Refusal(text("a library runs on the server, which has no ", name.string(), ". Copy it to ",
                     (build_.folder / "libraries").string(), " there"));
}

}  // namespace rgpu::worker
