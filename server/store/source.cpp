#include "server/store/source.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "proto/base/elf.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/text.hpp"

namespace rgpu::libraries {
namespace {

constexpr std::size_t kPiece = 1 << 20;
constexpr const char* kHeader = "NvInferImpl.h";

std::string unknown_release(const fs::path& library) {
  return text("cannot tell the release of ", library.string(),
              ". It needs a name that ends in .so.MAJOR.MINOR.PATCH, or the one .dist-info of its ",
              "package beside its folder");
}

// Follows links as a process would whose root this is. Empty if they go round.
fs::path resolve_inside(const fs::path& root, const fs::path& relative) {
  std::deque<fs::path> rest(relative.begin(), relative.end());
  fs::path done;
  for (int links = 0; !rest.empty();) {
    const fs::path step = rest.front();
    rest.pop_front();
    std::error_code not_a_link;
    if (step == "/") {
      done.clear();
    } else if (step == "..") {
      done = done.parent_path();
    } else if (const fs::path target = fs::read_symlink(root / done / step, not_a_link);
               !not_a_link) {
      if (++links > 40) return {};
      rest.insert(rest.begin(), target.begin(), target.end());
    } else if (!step.empty() && step != ".") {
      done /= step;
    }
  }
  return root / done;
}

// Images for cross-compiling hold both.
bool is_for_another_cpu(const fs::path& path) {
  auto machine_of = [](const char* file) {
    const Mapping mapped = Mapping::of_file(file);
    return Elf(mapped.text()).header().e_machine;
  };
  const int machine = machine_of(path.c_str());
  return machine != EM_NONE && machine != machine_of("/proc/self/exe");
}

void read_file(const fs::path& path, const Sink& sink) {
  auto fail = [&] {
    throw std::runtime_error(text("cannot read ", path.string(), ": ", errno_text(errno),
                                  ". Check the file and its permissions"));
  };
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail();
  std::vector<std::byte> piece(kPiece);
  for (ssize_t count = 0; (count = read(file.get(), piece.data(), piece.size())) != 0;) {
    if (count < 0) fail();
    sink(bytes_at(piece.data(), count));
  }
}

void look_at_file(const fs::path& root, const fs::path& relative, Source& source) {
  const auto name = LibraryName::parse(relative.filename().string());
  if (!name && relative.filename() != kHeader) return;
  const fs::path seen = root / relative;
  const fs::path real = resolve_inside(root, relative);
  std::error_code error;
  if (!fs::is_regular_file(real, error)) {
    source.complaints.push_back(text(seen.string(), " leads to no file inside ", root.string(),
                                     ". Name a folder that holds the link's target too"));
  } else if (!name) {
    auto& folders = source.header_folders;
    if (std::count(folders.begin(), folders.end(), real.parent_path()) == 0) {
      folders.push_back(real.parent_path());
    }
  } else if (is_for_another_cpu(real)) {
    source.complaints.push_back(
        text(seen.string(), " is for another kind of CPU. Bring the build for this machine"));
  } else if (const auto version = version_of_file(*name, real)) {
    source.libraries.push_back({*name, *version, cuda_of_file(*name, real), real,
                                seen.parent_path(),
                                [real](const Sink& sink) { read_file(real, sink); }});
  } else {
    source.complaints.push_back(unknown_release(seen));
  }
}

// Links to folders are not followed: what they lead to inside the root is visited anyway.
void walk(const fs::path& root, const fs::path& relative, const fs::path& store, Source& source) {
  for (const std::string& name : names_in(root / relative)) {
    const fs::path path = root / relative / name;
    std::error_code error;
    if (!fs::is_directory(fs::symlink_status(path, error))) {
      look_at_file(root, relative / name, source);
    } else if (path != store && !(relative.empty() && (name == "proc" || name == "sys"))) {
      walk(root, relative / name, store, source);
    }
  }
}

// An image's or a tarball's names do not tell the CUDA version, but some of a release's files do.
void read_cuda_versions(Source& source) {
  std::map<std::tuple<const Family*, Version, fs::path>, std::vector<Library*>> builds;
  for (Library& library : source.libraries) {
    if (!library.name.family->has_builds || library.cuda != 0) continue;
    builds[{library.name.family, library.version, library.folder}].push_back(&library);
  }
  for (const auto& [build, members] : builds) {
    std::vector<fs::path> files;
    for (const Library* member : members) {
      if (std::ranges::count(files, member->real) == 0) files.push_back(member->real);
    }
    const int cuda = cuda_named_in(files);
    for (Library* member : members) member->cuda = cuda;
  }
}

// An entry's name is only matched, and never becomes a path that is written to.
void look_in_wheel(const fs::path& path, Source& source) {
  const auto wheel = std::make_shared<Wheel>(path);
  const std::vector<Wheel::Entry>& entries = wheel->entries();
  std::vector<std::string> tops;
  for (const Wheel::Entry& entry : entries) {
    if (!entry.name.empty()) tops.push_back(*entry.name.begin());
  }
  const std::array own_name{path.filename().string()};
  for (const Wheel::Entry& entry : entries) {
    const auto name = LibraryName::parse(entry.name.filename().string());
    if (!name || entry.is_link) continue;
    const std::string package = name->package(entry.name.parent_path().filename().native());
    auto version = name->version;
    if (!version) version = version_of_package(name->major, package, tops);
    if (!version) version = version_of_package(name->major, package, own_name);
    if (version) {
      const int cuda = std::max(cuda_of_package(package, tops), cuda_of_package(package, own_name));
      source.libraries.push_back({*name,
                                  *version,
                                  name->family->has_builds ? cuda : 0,
                                  {},
                                  entry.name.parent_path(),
                                  [wheel, entry](const Sink& sink) { wheel->read(entry, sink); }});
    } else {
      source.complaints.push_back(
          unknown_release(text(entry.name.string(), " in ", path.string())));
    }
  }
}

}  // namespace

Source Source::open(const fs::path& path, const fs::path& store) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (!error && access(real.c_str(), R_OK) != 0) error = {errno, std::generic_category()};
  if (error || !(fs::is_directory(real) || fs::is_regular_file(real))) {
    throw std::runtime_error(text("cannot read ", path.string(), ": ",
                                  error ? error.message() : "it is neither a file nor a folder",
                                  ". Name a wheel, or a folder that holds the libraries"));
  }
  Source source;
  if (fs::is_directory(real)) {
    walk(real, {}, fs::weakly_canonical(store, error), source);
    read_cuda_versions(source);
  } else if (real.filename() == kHeader) {
    source.header_folders.push_back(real.parent_path());
  } else if (LibraryName::parse(real.filename().string())) {
    throw std::runtime_error(
        text(path.string(), " is one library. Name its folder, so that its companions come too"));
  } else {
    look_in_wheel(path, source);
  }
  return source;
}

}  // namespace rgpu::libraries
