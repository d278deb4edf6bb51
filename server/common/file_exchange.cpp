#include "server/common/file_exchange.hpp"

#include <pthread.h>
#include <sys/socket.h>

#include <map>
#include <mutex>
#include <thread>

#include "proto/base/quiet_thread.hpp"
#include "proto/base/random.hpp"
#include "proto/base/text.hpp"
#include "proto/link/stream.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu {
namespace {

using Key = FileTicket::Key;

constexpr std::chrono::seconds kPatience{10};

Key new_key() { return random_value<Key>(); }

struct Counter {
  const Key name = new_key();
  std::mutex mutex;
  Key group{};
  std::map<Key, std::pair<Fd, std::string>> files;
  Fd listener;
};

// Never destroyed, as its thread runs until the process ends.
Counter& counter() {
  static auto* const instance = new Counter;
  return *instance;
}

std::string address_of(const Key& process) {
  return text("@rgpu-files-", hex(process[0]), "-", hex(process[1]));
}

bool is_same_user(const Fd& socket) { return unix_socket::peer_of(socket.get()).uid == geteuid(); }

void answer(const Fd& socket) try {
  if (!is_same_user(socket)) return;
  tcp::limit_read_time(socket.get(), kPatience);
  std::array<Key, 2> shown{};
  if (recv(socket.get(), &shown, sizeof shown, MSG_WAITALL) != sizeof shown) return;
  const auto& [group, secret] = shown;
  const std::lock_guard lock(counter().mutex);
  const auto found = counter().files.find(secret);
  if (group != counter().group || found == counter().files.end()) return;
  const auto& [file, contents] = found->second;
  if (file) unix_socket::send_descriptors(socket, {file.get()});
  tcp::send_all(socket, {bytes_at(contents.data(), contents.size())});
} catch (const LinkError&) {  // whoever asked has gone
}

void serve(int listener) {
  pthread_setname_np(pthread_self(), "rgpu-files");
  for (;;) {
    if (const Fd socket{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)}) {
      answer(socket);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ECONNABORTED) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } else if (errno != EINTR) {
      return;
    }
  }
}

void open_counter() {
  Fd listener = unix_socket::listen_at(address_of(counter().name));
  quiet_thread([socket = listener.get()] { serve(socket); }).detach();
  counter().listener = std::move(listener);
}

Fd show(const FileTicket& ticket) {
  Fd socket = unix_socket::connect_to(address_of(ticket.process));
  if (!is_same_user(socket)) throw LinkError("another user has that socket");
  tcp::limit_read_time(socket.get(), kPatience);
  tcp::send_all(socket, {bytes_of(std::array{counter().group, ticket.secret})});
  return socket;
}

}  // namespace

void set_exchange_group(const FileTicket::Key& secret) { counter().group = secret; }

FileOffer::FileOffer(Fd file, std::uint64_t bytes) : FileOffer(std::move(file), bytes_of(bytes)) {}

FileOffer::FileOffer(Fd file, Bytes contents) : ticket_{counter().name, new_key()} {
  const std::lock_guard lock(counter().mutex);
  if (!counter().listener) open_counter();
  counter().files[ticket_.secret] = {std::move(file), std::string(as_text(contents))};
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has made the counter
FileOffer::~FileOffer() {
  const std::lock_guard lock(counter().mutex);
  counter().files.erase(ticket_.secret);
}

bool is_own(const FileTicket& ticket) { return ticket.process == counter().name; }

Fd fetch_file(const FileTicket& ticket, std::uint64_t* bytes) try {
  const Fd socket = show(ticket);
  auto files = unix_socket::receive_descriptors(socket);
  if (bytes != nullptr && recv(socket.get(), bytes, sizeof *bytes, MSG_WAITALL) != sizeof *bytes)
    return Fd();
  return files.empty() ? Fd() : std::move(files.front());
} catch (const LinkError&) {
  return Fd();
}

bool fetch_bytes(const FileTicket& ticket, std::span<std::byte> contents) try {
  return recv(show(ticket).get(), contents.data(), contents.size(), MSG_WAITALL) ==
         static_cast<ssize_t>(contents.size());
} catch (const LinkError&) {
  return false;
}

}  // namespace rgpu
