#include "proto/control/connection.hpp"

#include <sys/socket.h>

#include "proto/base/text.hpp"
#include "proto/link/tcp/socket.hpp"

namespace rgpu::control {
namespace {

constexpr std::size_t kPieceBytes = 16 << 10;

bool would_block(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

Connection::Connection(Loop& loop, Fd socket, std::size_t most)
    : loop_(loop),
      socket_(std::move(socket)),
      watch_(std::in_place, loop, socket_.get()),
      most_(most) {}

void Connection::read(std::size_t size, Handler then) {
  wanted_ = size;
  handler_ = std::move(then);
  await_input();
}

void Connection::read_messages(Pace pace, Handler handler) {
  pace_ = pace;
  read(0, std::move(handler));
}

void Connection::secure(tls::Role role, const Secret& key) {
  tls_.emplace(role, key);
  has_heard_tls_ = role == tls::Role::kPoolServer;
  decrypt({});
}

void Connection::write(Bytes bytes) {
  output_ += as_text(bytes);
  flush();
}

void Connection::send(FrameType type, Bytes body) {
  const FrameHeader header{.type = type,
                           .body_size = static_cast<std::uint32_t>(body.size()),
                           .sequence = ++sent_,
                           .acknowledged = received_};
  (tls_ ? unsealed_ : output_) += text(as_text(bytes_of(header)), as_text(body));
  flush();
}

void Connection::say_goodbye(const std::string& reason, Callback then) {
  if (!watch_) return;
  after_goodbye_ = std::move(then);
  wanted_ = 0;
  send(FrameType::kGoodbye, bytes_in(reason));
  await_input();
}

void Connection::close() {
  watch_.reset();
  socket_ = Fd();
  handler_ = nullptr;
  on_notice = nullptr;
  on_failure = nullptr;
  after_goodbye_ = nullptr;
}

void Connection::fail(const std::exception& error) {
  if (after_goodbye_) return std::exchange(after_goodbye_, nullptr)();
  if (on_failure) std::exchange(on_failure, nullptr)(error);
}

void Connection::await_input() {
  if (!watch_) return;
  watch_->when_readable([this] {
    const auto self = shared_from_this();
    try {
      take_input();
    } catch (const std::exception& error) {
      fail(error);
    }
  });
}

void Connection::take_input() {
  std::array<std::byte, kPieceBytes> piece;
  const std::size_t most = wanted_ != 0 ? wanted_ - input_.size() : piece.size();
  const ssize_t count = recv(socket(), piece.data(), std::min(most, piece.size()), 0);
  if (count == 0) throw LinkError(kConnectionClosed);
  if (count < 0 && !would_block(errno)) throw LinkError(errno_text(errno));
  if (count < 0 || after_goodbye_) return await_input();

  if (tls_ && !std::exchange(has_heard_tls_, true) && !tls::starts_record(piece[0])) {
    tls_.reset();
    unsealed_.clear();
    handler_ = [](Bytes) { throw ProtocolError("a plain frame came in place of TLS"); };
  }
  if (tls_) {
    decrypt(Bytes(piece).first(count));
  } else {
    input_ += as_text(Bytes(piece).first(count));
  }
  if (wanted_ == 0) {
    deliver_frames();
  } else if (input_.size() == wanted_) {
    return std::exchange(handler_, nullptr)(bytes_in(std::exchange(input_, {})));
  }
  await_input();
}

void Connection::decrypt(Bytes arrived) {
  tls_->input = arrived;
  try {
    has_shaken_hands_ = has_shaken_hands_ || tls_->shake_hands();
    std::array<std::byte, kPieceBytes> piece;
    for (std::size_t count = 0; has_shaken_hands_ && (count = tls_->read(piece)) != 0;) {
      input_ += as_text(Bytes(piece).first(count));
    }
  } catch (const LinkError&) {
    has_shaken_hands_ = false;
    flush();  // the alert
    throw;
  }
  flush();
}

void Connection::deliver_frames() {
  while (watch_ && !after_goodbye_ && input_.size() >= sizeof(FrameHeader)) {
    const auto header = Reader(bytes_in(input_)).get<FrameHeader>();
    check_frame(header);
    const bool is_notice = header.type == FrameType::kNotice && on_notice;
    const bool is_next =
        (header.type == FrameType::kControl || is_notice) && header.sequence == received_ + 1;
    if ((!is_next && header.type != FrameType::kGoodbye) || header.body_size > most_ ||
        header.bulk_size != 0) {
      throw ProtocolError(text("expected the next control frame, of at most ", most_, " bytes"));
    }
    if (input_.size() < sizeof header + header.body_size) return;
    const std::string body = input_.substr(sizeof header, header.body_size);
    input_.erase(0, sizeof header + header.body_size);
    if (!is_next) throw Goodbye(printable(bytes_in(body)));
    if (pace_ == Pace::kInTurns && !is_notice && (!input_.empty() || !output_.empty()))
      throw ProtocolError("a request came before the answer to the last one was read");
    ++received_;
    const Handler handler = is_notice ? on_notice : handler_;  // which may replace itself
    handler(bytes_in(body));
  }
}

// A failure is reported later, so that whoever sends need not expect a callback.
void Connection::flush() try {
  if (!watch_) return;
  if (tls_) {
    if (has_shaken_hands_) tls_->write(bytes_in(std::exchange(unsealed_, {})));
    output_ += as_text(std::exchange(tls_->output, {}).bytes());
  }
  const ssize_t count =
      output_.empty() ? 0 : ::send(socket(), output_.data(), output_.size(), MSG_NOSIGNAL);
  // After a reset, what the peer said before it is still there to be read.
  if (count < 0 && (errno == EPIPE || errno == ECONNRESET)) return output_.clear();
  if (count < 0 && !would_block(errno)) throw LinkError(errno_text(errno));
  output_.erase(0, std::max<ssize_t>(count, 0));
  if (output_.size() > kMaxBody) throw LinkError("the peer does not read its answers");
  if (!output_.empty()) return watch_->when_writable([this] { flush(); });
  if (after_goodbye_) shutdown(socket(), SHUT_WR);
} catch (const LinkError& error) {
  output_.clear();
  loop_.post([weak = weak_from_this(), error] {
    if (const auto self = weak.lock()) self->fail(error);
  });
}

}  // namespace rgpu::control
