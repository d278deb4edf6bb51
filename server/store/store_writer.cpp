#include "server/store/store_writer.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "server/store/store.hpp"

namespace rgpu::libraries {
namespace {

// As the store has noted it, or else as the libraries tell.
int cuda_in(const fs::path& folder) {
  if (const int noted = noted_cuda(folder); noted != 0) return noted;
  std::vector<fs::path> files;
  for (const std::string& name : names_in(folder)) {
    const auto library = LibraryName::parse(name);
    if (library && library->version) files.push_back(folder / name);
  }
  return cuda_named_in(files);
}

}  // namespace

StoreWriter::StoreWriter(fs::path store)
    : store_(std::move(store)), incoming_(store_ / ".incoming") {
  if (store_.empty()) {
    throw std::runtime_error("there is no store, because HOME is not set. Name one with --store");
  }
  std::error_code error;
  fs::create_directories(store_, error);
  check(error);
  lock_ = Fd(open((store_ / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  require(lock_ && flock(lock_.get(), LOCK_EX) == 0);
  fs::remove_all(incoming_, error);  // left by a writer that was killed
  check(error);
  if (!fs::exists(store_ / kFormatFile, error)) write_line(store_ / kFormatFile, kFormat);
}

StoreWriter::~StoreWriter() {
  std::error_code ignored;
  fs::remove_all(incoming_, ignored);
}

void StoreWriter::check(const std::error_code& error) const {
  if (!error) return;
  throw std::runtime_error(text("cannot write to the store ", store_.string(), ": ",
                                error.message(), ". Check its permissions and free space, or name ",
                                "another folder with --store"));
}

void StoreWriter::require(bool condition) const {
  if (!condition) check({errno, std::generic_category()});
}

void StoreWriter::write_file(const fs::path& path,
                             const std::function<void(const Sink&)>& read) const {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  check(error);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  require(file.get() >= 0);
  read([&](Bytes bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(file.get(), bytes.data(), bytes.size());
      require(count > 0);
      bytes = bytes.subspan(count);
    }
  });
  require(fsync(file.get()) == 0);
}

// It replaces the file at once.
void StoreWriter::write_line(const fs::path& path, const std::string& line) const {
  const std::string whole = line + '\n';
  write_file(incoming_ / "line",
             [&](const Sink& sink) { sink(bytes_at(whole.data(), whole.size())); });
  require(rename((incoming_ / "line").c_str(), path.c_str()) == 0);
}

bool StoreWriter::has_release(const fs::path& folder, const Family& family) const {
  return std::ranges::count(staged_, folder, &Staged::to) != 0 ||
         !releases_in(folder, family).empty();
}

fs::path StoreWriter::folder_of(const Build& build) const {
  const Family& family = *build.family;
  fs::path first = store_ / family.name / version_text(build.version);
  fs::path other = first / text("cu", build.cuda);
  if (build.cuda == 0) return first;
  if (has_release(other, family)) return other;
  if (!has_release(first, family)) return first;
  const auto staged = std::ranges::find(staged_, first, &Staged::to);
  const int firsts = staged != staged_.end() ? staged->build->cuda : cuda_in(first);
  const bool only_joins = firsts == 0 && !build.members.contains(std::string(family.main));
  return firsts == build.cuda || only_joins ? first : other;
}

void StoreWriter::stage(const Build& build) {
  const Staged staged{incoming_ / text(staged_.size()), folder_of(build), &build};
  for (const auto& [stem, library] : build.members) {
    const std::string file = text(stem, ".so.", version_text(build.version));
    write_file(staged.from / file, library->read);
    const fs::path link = staged.from / library->name.soname(build.version);
    require(symlink(file.c_str(), link.c_str()) == 0);
  }
  const bool decides = build.members.contains(std::string(build.family->main)) ||
                       !has_release(staged.to, *build.family);
  if (build.cuda != 0 && decides) write_line(staged.from / kCudaFile, text(build.cuda));
  staged_.push_back(staged);
}

// The format changes last. Until then the store is also one of format 1, and this is done again.
void StoreWriter::migrate() const {
  if (first_line(store_ / kFormatFile) != kFirstFormat) return;
  for (const Family& family : kFamilies) {
    if (!family.has_builds) continue;
    for (const std::string& release : names_in(store_ / family.name)) {
      const fs::path folder = store_ / family.name / release;
      // An rgpud of format 1 may have replaced the files since an earlier attempt.
      unlink((folder / kCudaFile).c_str());
      // One that is a link may lead to a place that cannot be written, and is served all the same.
      if (access(folder.c_str(), W_OK) != 0) continue;
      if (const int cuda = cuda_in(folder); cuda != 0) write_line(folder / kCudaFile, text(cuda));
    }
  }
  write_line(store_ / kFormatFile, kFormat);
}

void StoreWriter::publish() {
  migrate();
  for (const Staged& staged : staged_) publish(staged);
}

void StoreWriter::publish(const Staged& staged) const {
  const auto& [from, to, build] = staged;
  std::error_code error;
  fs::create_directories(to.parent_path(), error);
  check(error);
  // The release's plugins are for each of its builds.
  const bool is_further = to.filename() == text("cu", build->cuda);
  if (is_further && build->family->has_tables && !fs::exists(to, error)) {
    for (const char* own : {"plugins", "libraries"}) {
      require(mkdir((to.parent_path() / own).c_str(), 0755) == 0 || errno == EEXIST);
      require(symlink(text("../", own).c_str(), (from / own).c_str()) == 0);
    }
  }
  if (rename(from.c_str(), to.c_str()) == 0) return;
  require(errno == ENOTEMPTY || errno == EEXIST);
  if (build->members.contains(std::string(build->family->main))) unlink((to / kCudaFile).c_str());
  // Backwards, so that a file comes before its link, then the main library, and its CUDA version.
  std::vector<std::string> names = names_in(from);
  std::reverse(names.begin(), names.end());
  for (const std::string& name : names) {
    require(rename((from / name).c_str(), (to / name).c_str()) == 0);
  }
}

}  // namespace rgpu::libraries
