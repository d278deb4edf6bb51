#include "server/simulator/device/usage.hpp"

#include <cstdlib>
#include <mutex>

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"
#include "server/common/usage_board.hpp"
#include "server/simulator/device/devices.hpp"
#include "server/simulator/device/limits.hpp"

namespace rgpu::cpu {
namespace {

static_assert(kMaxDevices == kMostBoards);

constexpr off_t kRecordBytes = sizeof(ProcessUsage);

std::mutex running_mutex;
std::array<unsigned, kMaxDevices> running;

// Under the driver's lock.
std::array<std::size_t, kMaxDevices> charged;
std::array<std::size_t, kMaxDevices> unbacked;

// The descriptor holds the lock, so it stays open. Null if there is no board.
ProcessUsage* claim_record() {
  const char* path = std::getenv(kUsageVariable);
  Fd file(path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1);
  flock record{
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = kRecordBytes, .l_pid = 0};
  while (fcntl(file.get(), F_OFD_SETLK, &record) != 0) {
    if (errno != EAGAIN && errno != EACCES) return nullptr;
    record.l_start += kRecordBytes;
  }
  // The hole wipes what an earlier process left. Unlike ftruncate, neither can shorten the file.
  if (fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, record.l_start,
                kRecordBytes) != 0 ||
      fallocate(file.get(), 0, record.l_start + kRecordBytes - 1, 1) != 0) {
    return nullptr;
  }
  auto* own = reinterpret_cast<ProcessUsage*>(
      Mapping::shared(file.get(), record.l_start, kRecordBytes).release().data());
  if (own != nullptr) own->pid = getpid();
  file.release();
  return own;
}

DeviceUsage* usage_of(int board) {
  static ProcessUsage* const own = claim_record();
  return own != nullptr ? &own->boards[board] : nullptr;
}

}  // namespace

void publish_contexts(CUdevice device, int change) {
  if (DeviceUsage* usage = usage_of(board_of(device))) usage->contexts += change;
}

void publish_memory(CUdevice device, std::size_t bytes_in_use) {
  charged[device] = bytes_in_use;
  if (DeviceUsage* usage = usage_of(board_of(device)))
    usage->bytes = bytes_in_use - std::min(bytes_in_use, unbacked[device]);
}

void publish_unbacked(CUdevice device, std::ptrdiff_t change) {
  unbacked[device] += change;
  publish_memory(device, charged[device]);
}

Busy::Busy(CUdevice device) : board_(board_of(device)) {
  DeviceUsage* usage = usage_of(board_);
  if (usage == nullptr) return;
  const std::lock_guard lock(running_mutex);
  if (running[board_]++ == 0) usage->busy_since = current_tick();
}

Busy::~Busy() {
  DeviceUsage* usage = usage_of(board_);
  if (usage == nullptr) return;
  const std::lock_guard lock(running_mutex);
  if (--running[board_] != 0) return;
  const Tick now = current_tick();
  for (Tick tick = now; tick > usage->busy_since && now - tick < kSampledTicks; --tick) {
    usage->busy[tick % kSampledTicks] = tick;
  }
  usage->busy_since = 0;
}

}  // namespace rgpu::cpu
