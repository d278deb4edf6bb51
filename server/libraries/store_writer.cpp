#include "server/libraries/store_writer.hpp"

#include <sys/file.h>

#include <algorithm>

#include "proto/text.hpp"
#include "server/libraries/store.hpp"

namespace rgpu::libraries {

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
  if (fs::exists(store_ / kFormatFile, error)) return;
  const std::string line = text(kFormat, "\n");
  write_file(incoming_ / kFormatFile,
             [&](const Sink& sink) { sink(bytes_at(line.data(), line.size())); });
  require(rename((incoming_ / kFormatFile).c_str(), (store_ / kFormatFile).c_str()) == 0);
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

fs::path StoreWriter::folder_of(const Family& family, const Version& version) const {
  return store_ / family.name / version_text(version);
}

void StoreWriter::stage(const Library& library) {
  const LibraryName& name = library.name;
  const fs::path folder = incoming_ / name.family->name / version_text(library.version);
  const std::string file = text(name.stem, ".so.", version_text(library.version));
  write_file(folder / file, library.read);
  require(symlink(file.c_str(), (folder / text(name.stem, ".so.", name.major)).c_str()) == 0);
}

void StoreWriter::publish() {
  for (const std::string& family : names_in(incoming_)) {
    std::error_code error;
    fs::create_directory(store_ / family, error);
    check(error);
    for (const std::string& release : names_in(incoming_ / family)) {
      const fs::path from = incoming_ / family / release;
      const fs::path to = store_ / family / release;
      if (rename(from.c_str(), to.c_str()) == 0) continue;
      require(errno == ENOTEMPTY || errno == EEXIST);
      // Backwards, so that a file comes before its link, and the main library last.
      std::vector<std::string> names = names_in(from);
      std::reverse(names.begin(), names.end());
      for (const std::string& name : names) {
        require(rename((from / name).c_str(), (to / name).c_str()) == 0);
      }
    }
  }
}

}  // namespace rgpu::libraries
