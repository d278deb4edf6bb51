// What keeps one tenant's workers from another's: a user, a cache, temporary folders and device
// files of its own.
#pragma once

#include "server/pool/model.hpp"
#include "server/pool/workers/private_folders.hpp"

namespace rgpu::pool {

struct UserRange {
  std::uint32_t first = 60600;  // systemd leaves 60578 to 61183 unused
  std::uint32_t last = 61099;
};

class Isolation {
 public:
  Isolation(Pool& pool, UserRange users) : pool_(pool), users_(users) {}

  // Finds out, once, what this host allows, and warns of what it does not. Returns those words.
  std::vector<std::string> look_at_host();

  // 0 if the host gives none. Throws std::runtime_error if there is none left.
  std::uint32_t user_of(const std::string& tenant);

  // One that is like any tenant's, and is not recorded. 0 if the host gives none.
  std::uint32_t sample_user() const { return can_change_user_ ? users_.first : 0; }

  // Empty if there is no cache.
  static Fd cache_of(const std::string& tenant, std::uint32_t user);

  // For a worker, before its exec. What it starts stays in its process group. With a user, it can
  // open only the lease's /dev/nvidiaN, and has its tenant's temporary folders. Throws
  // std::runtime_error.
  control::Callback confinement(const Lease& lease, std::uint32_t user, const std::string& driver);

  // Those of tenants that have no lease here.
  void remove_unused_folders();

 private:
  std::vector<std::string> unreadable_folders() const;
  std::vector<std::filesystem::path> other_devices(const Lease& lease);
  PrivateFolders& private_folders();

  Pool& pool_;
  UserRange users_;
  bool has_looked_ = false;
  bool can_change_user_ = false;
  bool can_mount_ = false;
  std::optional<PrivateFolders> private_folders_;
};

}  // namespace rgpu::pool
