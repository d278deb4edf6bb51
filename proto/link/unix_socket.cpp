#include "proto/link/unix_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

#include "proto/base/text.hpp"
#include "proto/link/stream.hpp"
#include "proto/link/tcp/socket.hpp"

namespace rgpu::unix_socket {
namespace {

using tcp::throw_link_error;

constexpr std::size_t kMaxDescriptors = 8;

// `attach` is connect or bind. A path that an address cannot hold is named from its folder.
template <class Attach>
Fd open_socket(std::string path, Attach attach, int flags = 0) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  Fd folder;
  if (const std::size_t slash = path.rfind('/');
      path.size() >= sizeof address.sun_path && slash != std::string::npos) {
    folder = Fd(open(path.substr(0, slash + 1).c_str(), O_PATH | O_CLOEXEC));
    if (!folder) throw_link_error(errno);
    path = text("/proc/self/fd/", folder.get(), path.substr(slash));
  }
  if (path.size() >= sizeof address.sun_path) throw_link_error(ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';

  Fd made = Fd::out_of_the_way(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  // A connect waits for room in the listener's backlog, for as long as a send would.
  const timeval limit{kLinkTimeoutSeconds, 0};
  if (!made || setsockopt(made.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0) {
    throw_link_error(errno);
  }
  while (attach(made.get(), reinterpret_cast<const sockaddr*>(&address),
                offsetof(sockaddr_un, sun_path) + path.size()) != 0) {
    if (errno != EINTR) throw_link_error(errno);
  }
  return made;
}

struct Envelope {
  Envelope() {
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  Envelope(const Envelope&) = delete;

  char byte = 0;
  iovec piece{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> control{};
  msghdr message{};
};

}  // namespace

Fd connect_to(const std::string& path) { return open_socket(path, connect); }

Fd connect_at_once(const std::string& path) { return open_socket(path, connect, SOCK_NONBLOCK); }

Fd listen_at(const std::string& path, int backlog) {
  Fd made = open_socket(path, bind);
  if (listen(made.get(), backlog) != 0) throw_link_error(errno);
  return made;
}

std::pair<Fd, Fd> pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_link_error(errno);
  return {Fd::out_of_the_way(ends[0]), Fd::out_of_the_way(ends[1])};
}

ucred peer_of(int socket) {
  ucred peer{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

void send_descriptors(const Fd& socket, const std::vector<int>& descriptors) {
  const std::size_t bytes = std::min(descriptors.size(), kMaxDescriptors) * sizeof(int);
  Envelope envelope;
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_len = CMSG_LEN(bytes);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), bytes);
  envelope.message.msg_controllen = CMSG_SPACE(bytes);
  while (sendmsg(socket.get(), &envelope.message, MSG_NOSIGNAL) != 1) {
    if (errno != EINTR) throw_link_error(errno);
  }
}

std::vector<Fd> receive_descriptors(const Fd& socket) {
  Envelope envelope;
  for (ssize_t count = 0;
       (count = recvmsg(socket.get(), &envelope.message, MSG_CMSG_CLOEXEC)) != 1;) {
    if (count == 0) throw LinkError(kConnectionClosed);
    if (errno != EINTR) throw_link_error(errno);
  }
  std::vector<Fd> descriptors;
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    Reader numbers(bytes_at(CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0)));
    while (!numbers.done()) descriptors.push_back(Fd::out_of_the_way(numbers.get<int>()));
  }
  return descriptors;
}

}  // namespace rgpu::unix_socket
