#include "server/worker/share/share.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <condition_variable>
#include <thread>

#include "proto/base/mapping.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"
#include "server/worker/config.hpp"

namespace rgpu::worker {
namespace {

// How long an allocation waits for rgpud to come back.
constexpr std::chrono::seconds kPatience{60};
constexpr std::chrono::milliseconds kSearchPause{100};

Tally* page;

// The connection to rgpud, which is always kDaemonDescriptor.
class Line {
 public:
  // Empty if there is no rgpud to answer.
  std::optional<std::uint64_t> ask(const Petition& question) {
    std::unique_lock lock(mutex_);
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (std::uint64_t answer = 0;;) {
      if (exchange(question, answer)) return answer;
      if (!is_durable() ||
          !found_.wait_until(lock, deadline, [this, seen = finds_] { return finds_ != seen; })) {
        log::warn("rgpud is not running, so an allocation fails. Start it again");
        return std::nullopt;
      }
    }
  }

  static bool is_durable() { return config().rendezvous.front() != '\0'; }

  [[noreturn]] void outlive_daemons() {
    pthread_setname_np(pthread_self(), "rgpu-daemon");
    for (;;) {
      pollfd closed{kDaemonDescriptor, POLLRDHUP, 0};
      if (poll(&closed, 1, -1) != 1) continue;
      const Fd next = find_daemon();
      const std::lock_guard lock(mutex_);
      dup2(next.get(), kDaemonDescriptor);
      ++finds_;
      found_.notify_all();
    }
  }

 private:
  static bool exchange(const Petition& question, std::uint64_t& answer) {
    if (send(kDaemonDescriptor, &question, sizeof question, MSG_NOSIGNAL) != sizeof question)
      return false;
    ssize_t count = 0;
    do {
      count = recv(kDaemonDescriptor, &answer, sizeof answer, MSG_WAITALL);
    } while (count < 0 && errno == EINTR);
    return count == sizeof answer;
  }

  // Anyone may take an abstract name, so the listener must be the user that rgpud was.
  Fd find_daemon() const {
    for (;;) try {
        std::this_thread::sleep_for(kSearchPause);
        Fd socket = unix_socket::connect_to(config().rendezvous.data());
        if (unix_socket::peer_of(socket.get()).uid != daemons_user_) continue;
        unix_socket::send_descriptors(socket, {kTallyDescriptor});
        char is_known = 0;
        if (recv(socket.get(), &is_known, 1, 0) != 1) continue;
        if (is_known == 0) _exit(0);
        return socket;
      } catch (const LinkError&) {
        // It is not there yet.
      }
  }

  std::mutex mutex_;
  std::condition_variable found_;
  const uid_t daemons_user_ = unix_socket::peer_of(kDaemonDescriptor).uid;
  std::uint64_t finds_ = 0;
};

Line* line;

std::uint64_t take_spare(Account account, std::uint64_t wanted) {
  Tally::Count& spare = page->spare[account];
  std::uint64_t had = spare;
  while (!spare.compare_exchange_weak(had, had - std::min(had, wanted))) {
  }
  return std::min(had, wanted);
}

}  // namespace

void open_share(int tally_file) {
  page = reinterpret_cast<Tally*>(Mapping::shared(tally_file, 0, sizeof(Tally)).release().data());
  if (page == nullptr) throw std::runtime_error("cannot map the tally: " + errno_text(errno));
  line = new Line;
  if (Line::is_durable()) std::thread([] { line->outlive_daemons(); }).detach();
}

Tally& tally() { return *page; }

std::uint64_t room_in(Account account) { return line->ask({Petition::kRoom, account}).value_or(0); }

void Charge::lower_to(std::uint64_t bytes) {
  if (bytes < bytes_) page->spare[account_] += std::exchange(bytes_, bytes) - bytes;
}

bool Charge::change_to(std::uint64_t bytes, Petition::Kind kind) {
  if (bytes <= bytes_) {
    lower_to(bytes);
    return true;
  }
  const std::uint64_t taken = take_spare(account_, bytes - bytes_);
  const std::uint64_t lacking = bytes - bytes_ - taken;
  if (lacking != 0 && line->ask({kind, account_, lacking}) != 1U) {
    page->spare[account_] += taken;
    return false;
  }
  bytes_ = bytes;
  return true;
}

}  // namespace rgpu::worker
