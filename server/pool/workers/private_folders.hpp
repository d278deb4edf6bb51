// Each tenant's own /tmp, /var/tmp and /dev/shm. All its workers on a server share them, since the
// driver keeps files there for CUDA IPC. They are folders of the host's, as with systemd's
// PrivateTmp, so they outlast a restart of rgpud as workers do:
//
//   $TMPDIR/rgpu-tenants-PLACE/UID    and    /dev/shm/rgpu-tenants-PLACE/UID
#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "proto/base/fd.hpp"

namespace rgpu::pool {

class PrivateFolders {
 public:
  // `place` tells this server from the others of its host.
  explicit PrivateFolders(std::uint64_t place);

  // Makes the user's folders, unless they are there. Throws std::runtime_error.
  void make(std::uint32_t user);

  // For a worker in a mount namespace of its own, before its exec. What it needs of the host's
  // folders stays in sight. Throws std::runtime_error.
  void mount_over_hosts(std::uint32_t user, std::vector<std::filesystem::path> needed) const;

  // For a worker that cannot have such a namespace.
  std::filesystem::path temporary_folder(std::uint32_t user) const;

  // Removes the folders of all other users, with what is in them.
  void keep_only(const std::set<std::uint32_t>& users);

 private:
  struct Root {
    std::filesystem::path path;
    std::vector<std::filesystem::path> covers;
    Fd lock{};  // which keeps systemd-tmpfiles from removing old files
  };

  std::vector<Root> roots_;
  std::set<std::uint32_t> users_;
};

}  // namespace rgpu::pool
