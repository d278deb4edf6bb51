// Memory that `rgpu run` shares with its command's processes. What a process has put there is kept
// even if it is killed, or calls exec.
#pragma once

#include <string>

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"

namespace rgpu::client {

inline constexpr int kSharedSeals = F_SEAL_SHRINK | F_SEAL_GROW;

// Until unmap_shared(), or for the life of the process. Null if that fails.
template <class T>
T* map_shared(const std::string& path) {
  const Fd file(path.empty() ? -1 : open(path.c_str(), O_RDWR | O_CLOEXEC));
  // The path is under /proc/PID, and could by now be another process's file. Ours is sealed.
  if (!file || fcntl(file.get(), F_GET_SEALS) != kSharedSeals ||
      lseek(file.get(), 0, SEEK_END) != sizeof(T)) {
    return nullptr;
  }
  return reinterpret_cast<T*>(Mapping::shared(file.get(), 0, sizeof(T)).release().data());
}

template <class T>
void unmap_shared(T* mapped) {
  if (mapped != nullptr) munmap(mapped, sizeof(T));
}

}  // namespace rgpu::client
