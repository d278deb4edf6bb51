#include "client/cli/run/lazy_lease.hpp"

#include <sys/socket.h>

#include "proto/base/random.hpp"
#include "proto/base/text.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::cli {

using client::PromiseWord;

LazyLease::LazyLease(control::Loop& loop, const Options& options,
                     std::function<std::vector<Address>()> servers,
                     std::function<void(Control&)> prepare)
    : loop_(loop),
      options_(options),
      servers_(std::move(servers)),
      prepare_(std::move(prepare)),
      key_(random_value<Key>()),
      name_("@rgpu-run-" + hex(random_value<std::uint64_t>())),
      acceptor_(loop, unix_socket::listen_at(name_)) {
  acceptor_.start([this](Fd socket) { admit(std::move(socket)); });
}

client::Lease LazyLease::promise() const {
  client::Lease lease;
  lease.server.path = name_;
  lease.key = key_;
  lease.transports = options_.transports;
  lease.is_promise = true;
  return lease;
}

// Anyone on this host may connect, so those that have not shown the key are few.
void LazyLease::admit(Fd socket) {
  constexpr std::size_t kMaxAskers = 256;
  if (askers_.size() >= kMaxAskers)
    askers_.remove_if([](const Asker& asker) { return !asker.has_key; });
  const auto asker = askers_.emplace(askers_.end(), loop_, std::move(socket));
  asker->watch.when_readable([this, asker] { hear(asker); });
}

// After the key, all that can come is the end of the process.
void LazyLease::hear(std::list<Asker>::iterator asker) {
  Key shown{};
  if (asker->has_key || recv(asker->socket.get(), &shown, sizeof shown, 0) != sizeof shown ||
      !same_secret(bytes_of(shown), bytes_of(key_))) {
    askers_.erase(asker);
    if (std::ranges::none_of(askers_, &Asker::has_key)) placement_.reset();
    return;
  }
  asker->has_key = true;
  asker->watch.when_readable([this, asker] { hear(asker); });
  if (has_lease_ && control_) return tell(PromiseWord::kLease, control_->lease.str());
  if (!placement_) start_placement();
}

void LazyLease::start_placement() try {
  placement_ = std::make_unique<Placement>(
      loop_, options_, servers_(),
      Placement::Callbacks{
          [this](const std::string& words) { tell(PromiseWord::kNews, words); },
          [this](Control control) { take(std::move(control)); },
          [this](const std::string& words) { tell(PromiseWord::kFailure, words); }});
} catch (const std::exception& error) {
  tell(PromiseWord::kFailure, error.what());
}

void LazyLease::take(Control control) try {
  prepare_(control);
  keeper_.reset();
  keeper_.emplace(loop_, control_.emplace(std::move(control)), [this] { has_lease_ = false; });
  has_lease_ = true;
  tell(PromiseWord::kLease, control_->lease.str());
} catch (const std::exception& error) {
  tell(PromiseWord::kFailure, error.what());
}

void LazyLease::interrupt() {
  if (placement_)
    tell(PromiseWord::kFailure,
         "the wait for a GPU was interrupted. The next CUDA call asks again");
}

void LazyLease::tell(PromiseWord word, const std::string& words) {
  Buffer message;
  message.put(word);
  message.put_sized(bytes_in(words));
  for (const Asker& asker : askers_) {
    if (asker.has_key) send(asker.socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
  }
  if (word == PromiseWord::kNews) return;
  askers_.remove_if([](const Asker& asker) { return asker.has_key; });
  placement_.reset();
}

}  // namespace rgpu::cli
