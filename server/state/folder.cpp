#include "server/state/folder.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "proto/base/random.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/small_file.hpp"

namespace rgpu::state {
namespace {

namespace fs = std::filesystem;
using control::Writing;

constexpr std::string_view kFormat = "rgpu state 1";

[[noreturn]] void refuse(const fs::path& path, int error) {
  throw std::runtime_error(text("cannot keep state in ", path.string(), ": ", errno_text(error),
                                ". Give --state a folder that this user may write to"));
}

// False if it was there.
bool make_folder(const fs::path& path) {
  if (mkdir(path.c_str(), 0700) == 0) return true;
  if (errno != EEXIST) refuse(path, errno);
  return false;
}

}  // namespace

Folder::Folder(const fs::path& path, IfAbsent if_absent) : path_(fs::absolute(path)) {
  const fs::path format = path_ / "format";
  if (access(format.c_str(), F_OK) != 0) {
    if (errno != ENOENT) refuse(path_, errno);
    if (if_absent == IfAbsent::kFail && access((path_ / "identity").c_str(), F_OK) != 0) {
      throw std::invalid_argument(
          text(path_.string(), " has no state of rgpud's. Give --state the server's folder"));
    }
    std::error_code shows_below;
    fs::create_directories((path_ / "").parent_path().parent_path(), shows_below);
    make_folder(path_);
    control::write_small_file(format, text(kFormat, "\n"), Writing::kOnce);
  }
  if (trimmed(control::read_small_file(format)) != kFormat) {
    throw std::runtime_error(
        text(format.string(), " does not say '", kFormat,
             "', so a later release may have written that folder. Upgrade rgpud"));
  }
  for (const char* part : {"tokens", "revoked", "leases", "run"}) {
    if (make_folder(path_ / part)) control::give_to_folders_owner(path_ / part);
  }
}

std::vector<fs::path> Folder::entries(const char* part) const {
  std::vector<fs::path> found(fs::directory_iterator(path_ / part), {});
  std::erase_if(found,
                [](const fs::path& entry) { return entry.filename().string().starts_with('.'); });
  std::ranges::sort(found);
  return found;
}

void Folder::occupy() {
  lock_ =
      Fd::out_of_the_way(open((path_ / "run/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock_) refuse(path_, errno);
  // One that has just been killed may take a moment to go.
  for (int tries = 0; flock(lock_.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) refuse(path_, errno);
    if (tries == 50) {
      throw std::runtime_error(text("another rgpud is using ", path_.string(),
                                    ". Give each server a ",
                                    "folder of its own, and copy the file 'identity' into it"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (fs::exists(path_ / "server")) {
    read_record(path_ / "server", record_);
    if (record_.salt().size() != sizeof(Secret)) {
      throw std::runtime_error(
          text((path_ / "server").string(), " is damaged. Restore it, or remove it"));
    }
  } else {
    record_.set_salt(string_of(random_value<Secret>()));
    save_record();
  }
  struct stat facts {};
  fstat(lock_.get(), &facts);
  const Digest place = derive(
      salt(), "place", {bytes_of(facts.st_dev), bytes_of(facts.st_ino), bytes_in(boot_id())});
  place_ = Reader(bytes_of(place)).get<std::uint64_t>();
}

void Folder::save_record() const {
  control::write_small_file(path_ / "server", record_.SerializeAsString(), Writing::kDurable);
}

void read_record(const fs::path& path, google::protobuf::MessageLite& record) {
  const std::string bytes = control::read_small_file(path);
  if (bytes.empty() || !record.ParseFromString(bytes)) {
    throw std::runtime_error(text(path.string(), " is damaged. Restore it, or remove it"));
  }
}

}  // namespace rgpu::state
