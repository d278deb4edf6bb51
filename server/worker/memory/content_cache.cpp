#include "server/worker/memory/content_cache.hpp"

#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <map>
#include <thread>

#include "proto/wire/content.hpp"
#include "server/common/log.hpp"
#include "server/common/places.hpp"
#include "server/worker/config.hpp"

namespace rgpu::worker {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDigits = "0123456789abcdef";
constexpr std::string_view kPartSuffix = ".part";
constexpr std::string_view kKernelsSuffix = ".kernels1";
constexpr std::size_t kMostKernelsBytes = 64 << 10;
constexpr std::size_t kNameLength = 2 * sizeof(Digest);

[[noreturn]] void fail(int error) { throw std::system_error(error, std::generic_category()); }

fs::path part_of(const fs::path& entry) { return text(entry.string(), kPartSuffix); }

fs::path kernels_of(const fs::path& entry) { return text(entry.string(), kKernelsSuffix); }

// Without O_NONBLOCK, a pipe in an entry's place would hang the worker.
Fd open_to_read(const fs::path& path) {
  return Fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
}

// With pread or pwrite. Returns an error number.
template <class Move, class Byte>
int move_all(Move move, const Fd& file, std::span<Byte> bytes, std::size_t offset) {
  while (!bytes.empty()) {
    const ssize_t count = move(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? errno : EIO;
    bytes = bytes.subspan(count);
    offset += count;
  }
  return 0;
}

// The file system's own clock is too coarse to order uses.
void mark_used(const Fd& file) {
  std::array<timespec, 2> times{};
  clock_gettime(CLOCK_REALTIME, &times[0]);
  times[1] = times[0];
  futimens(file.get(), times.data());
}

// A worker that was stopped with the lock must not stop the others.
Fd lock_folder(const fs::path& folder) {
  fs::create_directories(folder.parent_path());
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) fail(errno);
  Fd lock(open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) fail(errno);
  for (int tries = 0; flock(lock.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK || tries == 400) fail(errno);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return lock;
}

bool is_being_written(const fs::path& part) {
  const Fd file = open_to_read(part);
  return file && flock(file.get(), LOCK_SH | LOCK_NB) != 0;
}

}  // namespace

// A tenant's user cannot pass the folders above its own, so it starts from rgpud's descriptor.
ContentCache::ContentCache()
    : name_(cache_folder() / "v1" / config().tenant.data()),
      folder_(name_),
      capacity_(cache_bytes()) {
  if (config().user == 0) return;
  folder_ = text("/proc/self/fd/", kCacheDescriptor);
  if (std::error_code none; !fs::is_directory(folder_, none)) capacity_ = 0;
}

fs::path ContentCache::path_of(const Digest& digest) const {
  std::string name;
  for (const std::uint8_t byte : digest) name += {kDigits[byte >> 4], kDigits[byte & 15]};
  return folder_ / name;
}

bool ContentCache::load(const Digest& digest, std::span<std::byte> room) const {
  if (room.size() > capacity_) return false;
  const fs::path entry = path_of(digest);
  const Fd file = open_to_read(entry);
  if (!file) return false;
  mark_used(file);
  auto read_chunk = [&](std::size_t offset, std::size_t size) {
    return move_all(pread, file, room.subspan(offset, size), offset) == 0;
  };
  if (content_digest(room, read_chunk) == digest) return true;
  log::warn("the cache entry ", (name_ / entry.filename()).string(),
            " is damaged, so its bytes are sent again");
  unlink(entry.c_str());
  return false;
}

std::vector<std::string> ContentCache::used_kernels(const Digest& digest) const {
  const Fd file = open_to_read(kernels_of(path_of(digest)));
  std::string lines(kMostKernelsBytes, '\0');
  lines.resize(std::max<ssize_t>(file ? read(file.get(), lines.data(), lines.size()) : 0, 0));
  std::vector<std::string> names;
  for (const std::string_view name : split(lines, '\n')) {
    if (!name.empty()) names.emplace_back(name);
  }
  std::ranges::reverse(names);
  return names;
}

// A list that is full starts anew.
void ContentCache::add_used_kernel(const Digest& digest, std::string_view name) const {
  const fs::path entry = path_of(digest);
  if (capacity_ == 0 || name.size() >= kMostKernelsBytes || !open_to_read(entry)) return;
  const Fd file(open(kernels_of(entry).c_str(),
                     O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return;
  const std::string line = text(name, "\n");
  if (lseek(file.get(), 0, SEEK_END) + line.size() > kMostKernelsBytes &&
      ftruncate(file.get(), 0) != 0)
    return;
  std::ignore = write(file.get(), line.data(), line.size());
}

// Under the folder's lock. Files that are not named as ours are left alone.
bool ContentCache::make_room(std::size_t size) const {
  std::multimap<std::pair<time_t, long>, std::pair<fs::path, std::size_t>> by_age;
  std::size_t fixed = size;
  std::size_t removable = 0;
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
    const std::string name = path.filename();
    struct stat facts {};
    if (std::min(name.size(), name.find_first_not_of(kDigits)) != kNameLength) continue;
    const std::string_view suffix = std::string_view(name).substr(kNameLength);
    if (lstat(path.c_str(), &facts) != 0) continue;
    if (suffix.empty()) {
      by_age.insert({{facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec}, {path, facts.st_size}});
      removable += facts.st_size;
    } else if (suffix == kPartSuffix && (is_being_written(path) || unlink(path.c_str()) != 0)) {
      fixed += facts.st_size;
    } else if (suffix == kKernelsSuffix && !open_to_read(fs::path(path).replace_extension())) {
      unlink(path.c_str());
    }
  }
  if (fixed > capacity_) return false;
  for (const auto& [age, entry] : by_age) {
    if (fixed + removable <= capacity_) break;
    if (unlink(entry.first.c_str()) == 0 || errno == ENOENT) removable -= entry.second;
    unlink(kernels_of(entry.first).c_str());
  }
  return fixed + removable <= capacity_;
}

// A part has its full size from the start, so that other workers count it. There is none if the
// entry is another worker's work, or if their parts take all the room.
Fd ContentCache::claim(const fs::path& entry, std::size_t size) const {
  // Passing this limit would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) fail(EFBIG);
  const Fd lock = lock_folder(folder_);
  const fs::path part = part_of(entry);
  if (is_being_written(part) || open_to_read(entry) || !make_room(size)) return Fd();
  Fd file(open(part.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) fail(errno);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 ||
      ftruncate(file.get(), static_cast<off_t>(size)) != 0) {
    const int error = errno;
    unlink(part.c_str());
    fail(error);
  }
  return file;
}

void ContentCache::keep(const Digest& digest, Bytes content) const {
  if (capacity_ == 0 || content.size() > capacity_) return;
  const fs::path entry = path_of(digest);
  Fd file;
  try {
    file = claim(entry, content.size());
    if (!file) return;
    std::atomic<int> error = 0;
    const auto actual = content_digest(content, [&](std::size_t offset, std::size_t size) {
      const int result = move_all(pwrite, file, content.subspan(offset, size), offset);
      if (result != 0) error = result;
      return result == 0;
    });
    if (!actual) fail(error);
    if (actual == digest) {
      mark_used(file);
      const Fd lock = lock_folder(folder_);  // or a count could miss it under both names
      fs::rename(part_of(entry), entry);
      return;
    }
    log::warn("content does not match the hash that the client gave it, so it is not cached");
  } catch (const std::system_error& error) {
    log::warn("cannot cache ", content.size() >> 20, " MiB in ", name_.string(), ": ",
              error.code().message(), ". Make room there, or name another folder with --cache");
  }
  if (file) unlink(part_of(entry).c_str());
}

}  // namespace rgpu::worker
