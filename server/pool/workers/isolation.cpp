#include "server/pool/workers/isolation.hpp"

#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <set>

#include "proto/base/number.hpp"
#include "proto/base/say.hpp"
#include "proto/base/settings.hpp"
#include "proto/control/cli/words.hpp"
#include "server/common/log.hpp"
#include "server/common/places.hpp"
#include "server/pool/workers/process_group.hpp"
#include "server/store/family.hpp"
#include "server/store/releases.hpp"

namespace rgpu::pool {
namespace {

namespace fs = std::filesystem;

bool works_in_child(const std::function<bool()>& attempt) {
  const pid_t child = fork();
  if (child == 0) _exit(attempt() ? 0 : 1);
  int status = 1;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

bool become(uid_t user) {
  return setgroups(0, nullptr) == 0 && setresgid(user, user, user) == 0 &&
         setresuid(user, user, user) == 0;
}

bool take_own_mounts() {
  return unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0;
}

std::map<std::uint64_t, fs::path> gpu_files() {
  constexpr std::string_view kPrefix = "nvidia";
  std::map<std::uint64_t, fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/dev", ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix)) continue;
    if (const auto minor = whole_number(name.substr(kPrefix.size()))) files[*minor] = entry.path();
  }
  return files;
}

// The driver passes over a GPU that it may not open, as it does in a device cgroup. Each is covered
// with a file that only root may open.
void close_devices(const std::vector<fs::path>& files, const fs::path& cover) {
  if (!files.empty()) close(open(cover.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0));
  for (const fs::path& file : files) {
    if (mount(cover.c_str(), file.c_str(), nullptr, MS_BIND, nullptr) != 0)
      throw std::runtime_error(text("cannot close ", file.string(), ": ", errno_text(errno)));
  }
}

// A host's servers share one cache unless they are told otherwise. The owners of its folders show
// which users the other servers have given to tenants.
std::set<std::uint32_t> users_of_other_tenants(const std::string& tenant) {
  std::set<std::uint32_t> users;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(cache_folder() / "v1", ignored)) {
    struct stat facts {};
    if (entry.path().filename() != tenant && lstat(entry.path().c_str(), &facts) == 0)
      users.insert(facts.st_uid);
  }
  return users;
}

// An administrator may keep any of these under /tmp.
std::vector<fs::path> files_of_workers(const std::string& driver) {
  std::vector<fs::path> paths = library_path();
  paths.insert(paths.end(), {parts_folder(), driver, store_folder()});
  for (const char* variable : {"LD_LIBRARY_PATH", "LD_PRELOAD", "RGPU_VERBS_LIBRARY"}) {
    for (const std::string_view path : split(setting(variable), ':')) paths.emplace_back(path);
  }
  return paths;
}

}  // namespace

std::vector<std::string> Isolation::unreadable_folders() const {
  if (!can_change_user_) return {};
  std::set<std::string> folders{parts_folder()};
  for (const libraries::Family& family : libraries::kFamilies) {
    for (const LibraryRelease& release : find_releases(family.name)) folders.insert(release.folder);
  }
  std::erase_if(folders, [this](const std::string& folder) {
    return works_in_child(
        [&] { return become(users_.first) && access(folder.c_str(), R_OK | X_OK) == 0; });
  });
  return {folders.begin(), folders.end()};
}

std::vector<std::string> Isolation::look_at_host() {
  if (std::exchange(has_looked_, true)) return {};
  can_change_user_ = works_in_child([this] { return become(users_.first); }) &&
                     works_in_child([this] { return become(users_.last); });
  can_mount_ = can_change_user_ && works_in_child(take_own_mounts);
  std::string words;
  if (!can_change_user_) {
    words = text(
        "workers run as rgpud's own user, so one that a tenant takes over can read the pool's "
        "identity and other tenants' files. Run rgpud as root, where it can become the users ",
        users_.first, " to ", users_.last);
  } else if (!can_mount_) {
    words = text("a worker that a tenant takes over can see the host's /tmp and /dev/shm",
                 gpu_files().size() > 1 ? ", and open GPUs that are not in its lease" : "",
                 ". Give rgpud CAP_SYS_ADMIN");
  }
  std::vector<std::string> lacks;
  if (!words.empty()) lacks.push_back(words);
  if (!works_in_child([] { return confine_to_group(0); })) {
    lacks.emplace_back(
        "a process that a worker starts can outlive its lease. Use a kernel with seccomp filters");
  }
  if (const auto folders = unreadable_folders(); !folders.empty()) {
    lacks.push_back(text("tenants cannot load libraries from ", control::joined(folders, ", "),
                         ". Let every user enter and read there"));
  }
  for (std::size_t i = 0; i < lacks.size(); ++i)
    log::warn(pool_.warnings[text("isolation ", i)] = lacks[i]);
  return lacks;
}

// The search starts from the name, so that the servers of one host mostly agree on a tenant's user.
std::uint32_t Isolation::user_of(const std::string& tenant) {
  look_at_host();
  if (!can_change_user_) return 0;
  auto& tenants = *pool_.folder->record().mutable_tenants();
  for (const stored::Server::Tenant& known : tenants) {
    if (known.name() == tenant) return known.user();
  }
  const std::uint64_t count = std::uint64_t{users_.last} - users_.first + 1;
  const std::uint64_t start = Reader(bytes_of(sha256(bytes_in(tenant)))).get<std::uint32_t>();
  std::set<std::uint32_t> taken = users_of_other_tenants(tenant);
  for (const stored::Server::Tenant& other : tenants) taken.insert(other.user());
  for (std::uint64_t step = 0; step < count; ++step) {
    const auto user = static_cast<std::uint32_t>(users_.first + (start + step) % count);
    if (taken.contains(user) || getpwuid(user) != nullptr || getgrgid(user) != nullptr) continue;
    stored::Server::Tenant& added = *tenants.Add();
    added.set_name(tenant);
    added.set_user(user);
    pool_.folder->save_record();
    return user;
  }
  throw std::runtime_error(
      text("the server has no user left for tenant ", tenant, ". Widen its --tenant-uids"));
}

Fd Isolation::cache_of(const std::string& tenant, std::uint32_t user) {
  if (cache_bytes() == 0) return Fd();
  const fs::path path = cache_folder() / "v1" / tenant;
  std::error_code shows_below;
  fs::create_directories(path.parent_path(), shows_below);
  mkdir(path.c_str(), 0700);
  Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat facts {};
  if (folder && fstat(folder.get(), &facts) == 0 && facts.st_uid == user) return folder;
  // What another user has left there would be in the way.
  for (const auto& entry : fs::directory_iterator(folder ? path : fs::path(), shows_below)) {
    unlinkat(folder.get(), entry.path().filename().c_str(), 0);
  }
  if (folder && fchown(folder.get(), user, user) == 0) return folder;
  log::warn("tenant ", tenant, " has no cache: ", path.string(),
            " cannot be given to its user. Name another folder with --cache");
  return Fd();
}

std::vector<fs::path> Isolation::other_devices(const Lease& lease) {
  auto files = can_mount_ ? gpu_files() : decltype(gpu_files()){};
  for (const Share& share : lease.shares) {
    const std::uint32_t minor = pool_.devices[share.device].reading.minor;
    if (minor == Reading::kUnknown) {
      constexpr const char* kWords =
          "NVML does not say which device file is a GPU's, so workers can open all of them";
      if (files.size() > 1 && pool_.warnings.try_emplace("device files", kWords).second)
        log::warn(kWords);
      return {};
    }
    files.erase(minor);
  }
  std::vector<fs::path> others;
  others.reserve(files.size());
  for (const auto& [minor, file] : files) others.push_back(file);
  return others;
}

PrivateFolders& Isolation::private_folders() {
  return private_folders_ ? *private_folders_ : private_folders_.emplace(pool_.folder->place());
}

// Where folders cannot be mounted, TMPDIR and the umask still keep a worker's files to its tenant.
control::Callback Isolation::confinement(const Lease& lease, std::uint32_t user,
                                         const std::string& driver) {
  if (pool_.folder == nullptr) return [] { confine_to_group(0); };
  const std::uint64_t mark = pool_.folder->place();
  if (user == 0) return [mark] { confine_to_group(mark); };
  private_folders().make(user);
  return [this, mark, user, driver, devices = other_devices(lease)] {
    try {
      const PrivateFolders& folders = private_folders();
      if (can_mount_) {
        if (!take_own_mounts()) throw std::runtime_error(errno_text(errno));
        close_devices(devices, pool_.folder->path() / "run/closed");
        folders.mount_over_hosts(user, files_of_workers(driver));
      }
      setenv("TMPDIR", can_mount_ ? "/tmp" : folders.temporary_folder(user).c_str(), 1);
    } catch (const std::runtime_error& error) {
      say(text("cannot isolate a worker: ", error.what()));
      _exit(1);
    }
    umask(077);
    confine_to_group(mark);
  };
}

void Isolation::remove_unused_folders() {
  if (!can_change_user_) return;
  std::set<std::string_view> active;
  for (const auto& [number, lease] : pool_.leases) {
    if (!lease.has_ended || !lease.workers.empty()) active.insert(lease.who.tenant);
  }
  std::set<std::uint32_t> users;
  for (const stored::Server::Tenant& tenant : pool_.folder->record().tenants()) {
    if (active.contains(tenant.name())) users.insert(tenant.user());
  }
  private_folders().keep_only(users);
}

}  // namespace rgpu::pool
