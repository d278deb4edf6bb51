#include "proto/link/verbs/watched_memory.hpp"

#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <mutex>

#include "proto/base/mapping.hpp"
#include "proto/base/quiet_thread.hpp"
#include "proto/base/system_file.hpp"

namespace rgpu::verbs {
namespace {

// Asks for the range to grow, in place, to a size that cannot fit. mremap(2) says EFAULT for a
// range that is not one mapping, before it finds that there is no room.
bool is_one_mapping(std::uint64_t start, std::uint64_t end) {
  constexpr std::size_t kAddressSpace = (std::size_t{1} << 47) - kPageBytes;
  return syscall(SYS_mremap, start, end - start, kAddressSpace, 0) == -1 &&
         (errno == ENOMEM || errno == EAGAIN);
}

Fd open_userfaultfd() {
  Fd file = Fd::out_of_the_way(
      static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
  uffdio_api api{
      UFFD_API, UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP, 0};
  return file && ioctl(file.get(), UFFDIO_API, &api) == 0 ? std::move(file) : Fd();
}

}  // namespace

// A thread that changes watched memory waits until the event has been read, and may hold malloc's
// lock meanwhile. So the reader never ends, and nothing allocates or frees under the mutex.
class WatchedMemory::Monitor {
 public:
  // Null if the process may have none. A forked child makes its own.
  static Monitor* of_this_process() {
    static std::atomic<Monitor*> last;
    Monitor* known = last;
    if (known != nullptr && known->process_ == getpid()) return known;
    auto made = std::make_unique<Monitor>();
    if (!made->events_) return nullptr;
    try {
      quiet_thread([monitor = made.get()] { monitor->read_events(); }).detach();
    } catch (const std::system_error&) {
      return nullptr;
    }
    return last = made.release();
  }

  bool add(WatchedMemory& memory) {
    const std::lock_guard lock(mutex_);
    for (const WatchedMemory* other = first_; other != nullptr; other = other->next_) {
      if (other->start_ < memory.end_ && memory.start_ < other->end_) return false;
    }
    uffdio_register wanted{
        {memory.start_, memory.end_ - memory.start_}, UFFDIO_REGISTER_MODE_WP, 0};
    if (ioctl(events_.get(), UFFDIO_REGISTER, &wanted) != 0) return false;
    memory.next_ = std::exchange(first_, &memory);
    return true;
  }

  void remove(const WatchedMemory& memory) {
    const std::lock_guard lock(mutex_);
    uffdio_range range{memory.start_, memory.end_ - memory.start_};
    ioctl(events_.get(), UFFDIO_UNREGISTER, &range);
    WatchedMemory** link = &first_;
    while (*link != &memory) link = &(*link)->next_;
    *link = memory.next_;
  }

  // Filling a page that is there changes nothing, and fails with EEXIST. It fails with EAGAIN while
  // an event is on its way, and with ENOENT in a mapping that came without one, as shmat's do.
  bool is_intact(const WatchedMemory& memory) {
    const std::lock_guard lock(mutex_);
    if (memory.has_changed_) return false;
    uffdio_zeropage probe{{memory.start_, kPageBytes}, UFFDIO_ZEROPAGE_MODE_DONTWAKE, 0};
    const int error = ioctl(events_.get(), UFFDIO_ZEROPAGE, &probe) == 0 ? 0 : errno;
    if (error == EAGAIN) return false;
    memory.has_changed_ = error != EEXIST || !is_one_mapping(memory.start_, memory.end_);
    return !memory.has_changed_;
  }

 private:
  // The lock is taken before an event is read, since the thread that caused it then goes on.
  void read_events() {
    pthread_setname_np(pthread_self(), "rgpu-unmaps");
    for (pollfd watched{events_.get(), POLLIN, 0}; (watched.revents & POLLNVAL) == 0;) {
      poll(&watched, 1, -1);
      const std::lock_guard lock(mutex_);
      uffd_msg event{};
      if (read(events_.get(), &event, sizeof event) != sizeof event) continue;
      const bool is_move = event.event == UFFD_EVENT_REMAP;
      const std::uint64_t start = is_move ? event.arg.remap.from : event.arg.remove.start;
      const std::uint64_t end = is_move ? start + event.arg.remap.len : event.arg.remove.end;
      for (WatchedMemory* memory = first_; memory != nullptr; memory = memory->next_) {
        if (memory->start_ < end && start < memory->end_) memory->has_changed_ = true;
      }
    }
  }

  const pid_t process_ = getpid();
  const Fd events_ = open_userfaultfd();
  std::mutex mutex_;
  WatchedMemory* first_ = nullptr;
};

std::unique_ptr<WatchedMemory> WatchedMemory::watch(Bytes memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  const std::uint64_t start = page_floor(address);
  const std::uint64_t end = page_ceiling(address + memory.size());
  Monitor* monitor = Monitor::of_this_process();
  // A file can lose its pages, and no event tells of that.
  if (monitor == nullptr || !is_in_private_anonymous_mapping(start, end)) return nullptr;
  std::unique_ptr<WatchedMemory> watched(new WatchedMemory(*monitor, start, end));
  watched->is_listed_ = monitor->add(*watched);
  return watched->is_listed_ ? std::move(watched) : nullptr;
}

WatchedMemory::~WatchedMemory() {
  if (is_listed_) monitor_.remove(*this);
}

bool WatchedMemory::intact() const { return monitor_.is_intact(*this); }

}  // namespace rgpu::verbs
