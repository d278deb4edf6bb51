#include "server/simulator/nvml/board.hpp"

#include <cstdlib>

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"

namespace rgpu::cpu {
namespace {

bool is_claimed(const Fd& file, off_t start) {
  flock record{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = 1, .l_pid = 0};
  return fcntl(file.get(), F_OFD_GETLK, &record) == 0 && record.l_type != F_UNLCK;
}

}  // namespace

std::vector<User> users_of(int board) {
  constexpr off_t kRecordBytes = sizeof(ProcessUsage);
  const char* path = std::getenv(kUsageVariable);
  const Fd file(path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1);
  const off_t size = lseek(file.get(), 0, SEEK_END);
  const Tick now = current_tick();
  std::vector<User> users;
  for (off_t start = 0; start + kRecordBytes <= size; start += kRecordBytes) {
    if (!is_claimed(file, start)) continue;
    const Mapping mapping = Mapping::shared(file.get(), start, kRecordBytes);
    if (!mapping) continue;
    const auto& process = *reinterpret_cast<const ProcessUsage*>(mapping.data());
    const DeviceUsage& usage = process.boards[board];
    if (usage.contexts == 0 && usage.bytes == 0) continue;
    User user{process.pid, usage.bytes, {}};
    for (Tick age = 0; age < kSampledTicks; ++age) user.busy[age] = usage.was_busy_at(now - age);
    users.push_back(user);
  }
  return users;
}

}  // namespace rgpu::cpu
