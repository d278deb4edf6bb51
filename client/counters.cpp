#include "client/counters.hpp"

#include <sys/mman.h>

#include "proto/fd.hpp"

namespace rgpu::client {

Counters* Counters::map(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  // The path is under /proc/PID, and could by now be another process's file. Ours is sealed.
  if (!file || fcntl(file.get(), F_GET_SEALS) != (F_SEAL_SHRINK | F_SEAL_GROW) ||
      lseek(file.get(), 0, SEEK_END) != sizeof(Counters)) {
    return nullptr;
  }
  void* memory = mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Counters*>(memory);
}

}  // namespace rgpu::client
