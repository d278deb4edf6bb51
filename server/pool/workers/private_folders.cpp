#include "server/pool/workers/private_folders.hpp"

#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <map>

#include "proto/base/number.hpp"
#include "proto/base/process.hpp"
#include "proto/base/random.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::pool {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSharedMemory = "/dev/shm";

fs::path hosts_temporary_folder() {
  return setting("TMPDIR").empty() ? "/tmp" : fs::absolute(setting("TMPDIR"));
}

fs::path mps_folder() {
  const std::string_view named = setting("CUDA_MPS_PIPE_DIRECTORY");
  return named.empty() ? "/tmp/nvidia-mps" : named;
}

[[noreturn]] void refuse_folder(const fs::path& path) {
  throw std::runtime_error(text("the server cannot make ", path.string(), " for a tenant: ",
                                errno_text(errno), ". Make room there, or remove that"));
}

// Empty unless it is there and root's. Its name lies where anyone can make one.
Fd open_roots(const fs::path& path, int flags) {
  Fd file = Fd::out_of_the_way(open(path.c_str(), flags | O_NOFOLLOW | O_CLOEXEC, 0));
  struct stat facts {};
  if (!file || (fstat(file.get(), &facts) == 0 && facts.st_uid == geteuid())) return file;
  errno = EEXIST;
  return Fd();
}

Fd make_roots_folder(const fs::path& path, gid_t group, mode_t mode) {
  mkdir(path.c_str(), 0700);
  Fd folder = open_roots(path, O_RDONLY | O_DIRECTORY);
  if (!folder || fchown(folder.get(), -1, group) != 0 || fchmod(folder.get(), mode) != 0)
    refuse_folder(path);
  return folder;
}

void bind_over(const Fd& source, const fs::path& target) {
  if (mount(text("/proc/self/fd/", source.get()).c_str(), target.c_str(), nullptr, MS_BIND | MS_REC,
            nullptr) != 0) {
    refuse_folder(target);
  }
}

// The entry of the folder under which the path lies. Empty if it lies elsewhere.
fs::path entry_above(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_normal().lexically_relative(folder);
  if (relative.empty() || *relative.begin() == ".." || *relative.begin() == ".") return {};
  return folder / *relative.begin();
}

// A worker starts as root, and loads files through this entry. The tenant cannot replace it, since
// it is root's and its folder is sticky.
void show_again(const Fd& source, const fs::path& entry) {
  struct stat facts {};
  const bool is_folder = fstat(source.get(), &facts) == 0 && S_ISDIR(facts.st_mode);
  is_folder ? mkdir(entry.c_str(), 0700) : mknod(entry.c_str(), S_IFREG, 0);
  if (!open_roots(entry, O_RDONLY | O_NONBLOCK)) refuse_folder(entry);
  bind_over(source, entry);
}

void empty_folder(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (fs::is_directory(entry.symlink_status(ignored))) {
      chmod(entry.path().c_str(), 0700);
      empty_folder(entry.path());
    }
    fs::remove(entry.path(), ignored);
  }
}

// As the tenant, whose links can then lead to no one else's files. What is left are root's own
// mount points.
bool remove_as(std::uint32_t user, const fs::path& folder) {
  const uid_t own = geteuid();
  if (chdir(folder.c_str()) != 0 || setegid(user) != 0 || seteuid(user) != 0) return false;
  empty_folder(".");
  if (seteuid(own) != 0) return false;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(".")) fs::remove(entry.path(), ignored);
  return rmdir(folder.c_str()) == 0;
}

// A model may take seconds to delete. The process that does it is left to init.
void remove_in_background(const fs::path& folder, std::uint32_t user) {
  const fs::path doomed = text(folder.string(), ".", hex(random_value<std::uint64_t>()));
  if (rmdir(folder.c_str()) == 0 || rename(folder.c_str(), doomed.c_str()) != 0) return;
  const pid_t middle = fork();
  if (middle != 0) {
    while (middle > 0 && waitpid(middle, nullptr, 0) < 0 && errno == EINTR) {
    }
    return;
  }
  close_from(0);
  try {
    _exit(fork() != 0 || remove_as(user, doomed) ? 0 : 1);
  } catch (const std::exception&) {
    _exit(1);
  }
}

}  // namespace

PrivateFolders::PrivateFolders(std::uint64_t place) {
  const std::string name = text("rgpu-tenants-", hex(place));
  roots_.push_back({hosts_temporary_folder() / name, {"/tmp", "/var/tmp"}});
  if (access(kSharedMemory, W_OK) == 0)
    roots_.push_back({fs::path(kSharedMemory) / name, {kSharedMemory}});
  for (Root& root : roots_) {
    if (!(root.lock = open_roots(root.path, O_RDONLY | O_DIRECTORY))) continue;
    flock(root.lock.get(), LOCK_SH | LOCK_NB);
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(root.path, ignored)) {
      if (const auto user = whole_number(entry.path().filename().string()))
        users_.insert(static_cast<std::uint32_t>(*user));
    }
  }
}

void PrivateFolders::make(std::uint32_t user) {
  users_.insert(user);
  for (Root& root : roots_) {
    root.lock = make_roots_folder(root.path, getegid(), 0711);
    flock(root.lock.get(), LOCK_SH | LOCK_NB);
    make_roots_folder(root.path / text(user), user, S_ISVTX | 0770);
  }
}

fs::path PrivateFolders::temporary_folder(std::uint32_t user) const {
  return roots_.front().path / text(user);
}

// An MPS server meets its clients in its folder of pipes, and in /dev/shm.
void PrivateFolders::mount_over_hosts(std::uint32_t user, std::vector<fs::path> needed) const {
  std::error_code ignored;
  const bool has_mps = fs::exists(mps_folder() / "control", ignored);
  needed.push_back(mps_folder());
  for (const fs::path& path : std::vector(needed))
    needed.push_back(fs::weakly_canonical(path, ignored));

  // All are opened before the first is covered.
  std::map<fs::path, Fd> covers;
  std::map<fs::path, Fd> entries;
  for (const Root& root : roots_) {
    for (const fs::path& covered : root.covers) {
      if (!fs::is_directory(fs::symlink_status(covered, ignored))) continue;
      if (has_mps && covered == kSharedMemory) continue;
      const fs::path own = root.path / text(user);
      if (!(covers[covered] = open_roots(own, O_RDONLY | O_DIRECTORY))) refuse_folder(own);
      for (const fs::path& path : needed) {
        const fs::path entry = entry_above(path, covered);
        if (Fd source{open(entry.c_str(), O_PATH | O_CLOEXEC)}) entries[entry] = std::move(source);
      }
    }
  }
  for (const auto& [covered, own] : covers) bind_over(own, covered);
  for (const auto& [entry, source] : entries) show_again(source, entry);
}

void PrivateFolders::keep_only(const std::set<std::uint32_t>& users) {
  std::erase_if(users_, [&](std::uint32_t user) {
    if (users.contains(user)) return false;
    for (const Root& root : roots_) {
      if (root.lock) remove_in_background(root.path / text(user), user);
    }
    return true;
  });
  for (Root& root : roots_) {
    if (users_.empty() && root.lock && rmdir(root.path.c_str()) == 0) root.lock = Fd();
  }
}

}  // namespace rgpu::pool
