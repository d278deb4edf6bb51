#include "client/cli/run/exit_watcher.hpp"

#include "proto/base/random.hpp"
#include "proto/base/text.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::cli {

ExitWatcher::ExitWatcher(control::Loop& loop, const Key& lease,
                         std::function<void(const Key&)> on_end)
    : loop_(loop),
      lease_(lease),
      on_end_(std::move(on_end)),
      name_("@rgpu-exits-" + hex(random_value<std::uint64_t>())),
      acceptor_(loop, unix_socket::listen_at(name_)) {
  acceptor_.start([this](Fd socket) { admit(std::move(socket)); });
}

// Anyone on this host may connect, so those that have not shown the key are few.
void ExitWatcher::admit(Fd socket) {
  constexpr std::ptrdiff_t kMostStrangers = 256;
  auto is_stranger = [](const Process& process) { return !process.mark; };
  if (std::ranges::count_if(processes_, is_stranger) >= kMostStrangers)
    processes_.erase(std::ranges::find_if(processes_, is_stranger));
  hear(processes_.emplace(processes_.end(), loop_, std::move(socket)));
}

void ExitWatcher::hear(std::list<Process>::iterator process) {
  client::Password shown;
  const ssize_t count = recv(process->socket.get(), &shown, sizeof shown, 0);
  const bool is_right =
      count == sizeof shown && same_secret(bytes_of(shown.lease), bytes_of(lease_));
  if (is_right) process->mark = shown.mark;
  if (is_right || (count < 0 && errno == EAGAIN))
    return process->watch.when_readable([this, process] { hear(process); });
  const std::optional<Key> mark = process->mark;
  processes_.erase(process);
  if (mark) on_end_(*mark);
}

}  // namespace rgpu::cli
