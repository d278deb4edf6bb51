#include "server/worker/share/ipc_imports.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <list>
#include <mutex>
#include <thread>

#include "proto/base/fd.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker::meter {
namespace {

constexpr std::chrono::milliseconds kLookPause{100};

// An abstract datagram socket, which goes with its process and keeps nothing of those who look for
// it.
class Sign {
 public:
  explicit Sign(const CUipcMemHandle& handle) {
    ("rgpu-exported-" + to_hex(bytes_of(sha256(bytes_of(handle)))))
        .copy(address_.sun_path + 1, sizeof address_.sun_path - 1);
  }

  Fd put_up() const { return attach(bind); }
  bool is_up() const { return static_cast<bool>(attach(connect)); }

 private:
  Fd attach(int (*call)(int, const sockaddr*, socklen_t)) const {
    Fd made(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return call(made.get(), reinterpret_cast<const sockaddr*>(&address_), sizeof address_) == 0
               ? std::move(made)
               : Fd();
  }

  sockaddr_un address_{.sun_family = AF_UNIX, .sun_path = {}};
};

struct Borrowed {
  std::weak_ptr<Charge> charge;
  std::uint64_t bytes;
  Sign sign;
};

std::mutex imports_mutex;
std::list<Borrowed> uncounted;
bool is_watched;

void watch_owners() {
  pthread_setname_np(pthread_self(), "rgpu-borrowed");
  for (;;) {
    std::this_thread::sleep_for(kLookPause);
    const std::lock_guard lock(imports_mutex);
    uncounted.remove_if([](const Borrowed& memory) {
      const auto charge = memory.charge.lock();
      if (charge && memory.sign.is_up()) return false;
      if (charge) charge->force(memory.bytes);
      return true;
    });
    is_watched = !uncounted.empty();
    if (!is_watched) return;
  }
}

}  // namespace

std::shared_ptr<const void> announce_export(const CUipcMemHandle& handle) {
  Fd sign = Sign(handle).put_up();
  return sign ? std::make_shared<Fd>(std::move(sign)) : nullptr;
}

std::shared_ptr<const void> borrow(Account account, std::uint64_t bytes,
                                   const CUipcMemHandle* handle) {
  auto charge = std::make_shared<Charge>(account);
  if (handle == nullptr || !Sign(*handle).is_up())
    return make_room(*charge, bytes) ? charge : nullptr;
  const std::lock_guard lock(imports_mutex);
  if (!is_watched) std::thread(watch_owners).detach();
  is_watched = true;
  uncounted.push_back({charge, bytes, Sign(*handle)});
  return charge;
}

}  // namespace rgpu::worker::meter
