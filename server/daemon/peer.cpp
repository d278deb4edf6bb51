#include "server/daemon/peer.hpp"

#include "proto/link/channel.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/text.hpp"
#include "server/log.hpp"

namespace rgpu::daemon {
namespace {

constexpr std::size_t kMaxControlMessage = 64 << 10;

std::string name_of_peer(int socket) {
  try {
    int family = 0;
    ucred peer{};
    socklen_t size = sizeof family;
    getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
    if (family != AF_UNIX) return tcp::peer_of(socket).str();
    size = sizeof peer;
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return text("user ", peer.uid, " of this host");
  } catch (const std::exception&) {
    return "a peer that has gone";
  }
}

}  // namespace

Peer::Peer(Socket socket, std::size_t& count)
    : socket_(std::move(socket)), timer_(socket_.get_executor()), count_(count) {
  name_ = name_of_peer(socket_.native_handle());
  ++count_;
}

Peer::~Peer() { --count_; }

void Peer::read(void* destination, std::size_t size, std::function<void()> then) {
  asio::async_read(
      socket_, asio::buffer(destination, size),
      [self = shared_from_this(), then = std::move(then)](ErrorCode error, std::size_t) {
        if (self->refused_) return;
        if (error) return self->close();
        try {
          then();
        } catch (const std::exception& failure) {
          self->refuse(failure.what());
        }
      });
}

void Peer::read_message(std::function<void(Bytes)> then) {
  read(&header_, sizeof header_, [this, then = std::move(then)] {
    check_frame(header_);
    if (header_.type != FrameType::kControl || header_.sequence != ++received_ ||
        header_.body_size > kMaxControlMessage || header_.bulk_size != 0) {
      throw ProtocolError(
          text("expected the next control frame, of at most ", kMaxControlMessage, " bytes"));
    }
    body_.clear();
    read(body_.extend(header_.body_size).data(), header_.body_size,
         [this, then] { then(body_.bytes()); });
  });
}

void Peer::send(FrameType type, const std::string& body, std::function<void()> then) {
  const auto frame = std::make_shared<Buffer>();
  frame->put(FrameHeader{.type = type,
                         .body_size = static_cast<std::uint32_t>(body.size()),
                         .sequence = ++sent_,
                         .acknowledged = received_});
  frame->append(bytes_at(body.data(), body.size()));
  asio::async_write(
      socket_, asio::buffer(frame->data(), frame->size()),
      [self = shared_from_this(), frame, then = std::move(then)](ErrorCode error, std::size_t) {
        if (error) return self->close();
        then();
      });
}

void Peer::send_message(const std::string& message) {
  send(FrameType::kControl, message, [] {});
}

void Peer::set_deadline(std::chrono::seconds limit) {
  timer_.expires_after(limit);
  timer_.async_wait([self = shared_from_this(), limit](ErrorCode error) {
    if (error) return;
    if (self->refused_) return self->close();
    self->refuse(text("the handshake was not complete within ", limit.count(), " s"));
  });
}

// Closing with unread bytes would reset the connection, and could lose the reason on its way.
void Peer::refuse(const std::string& reason) {
  if (!socket_.is_open() || std::exchange(refused_, true)) return;
  log::warn("refused ", name_, ": ", reason);
  if (on_close) std::exchange(on_close, nullptr)();
  set_deadline(std::chrono::seconds(1));
  ErrorCode ignored;
  socket_.cancel(ignored);
  send(FrameType::kGoodbye, "rgpud refused the connection: " + reason, [this] {
    ErrorCode also_ignored;
    socket_.shutdown(Socket::shutdown_send, also_ignored);
    drain();
  });
}

void Peer::drain() {
  constexpr std::size_t kPiece = 4096;
  body_.clear();
  socket_.async_read_some(asio::buffer(body_.extend(kPiece).data(), kPiece),
                          [self = shared_from_this()](ErrorCode error, std::size_t) {
                            error ? self->close() : self->drain();
                          });
}

// Released and not closed by Asio, which then takes it out of its epoll set: a descriptor that a
// worker shares would otherwise stay there, and wake the daemon for every frame.
void Peer::close() {
  timer_.cancel();
  if (socket_.is_open()) ::close(socket_.release());
  if (on_close) std::exchange(on_close, nullptr)();
}

}  // namespace rgpu::daemon
