// A stream socket in a loop: raw bytes at first, then frames, which may be inside TLS.
#pragma once

#include <optional>
#include <string>

#include "proto/base/fd.hpp"
#include "proto/control/loop.hpp"
#include "proto/link/channel.hpp"
#include "proto/trust/tls.hpp"

namespace rgpu::control {

// Lives in a shared_ptr. Its owner may drop it in any callback, and must close() it first.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Handler = std::function<void(Bytes)>;

  // The socket may still be connecting. A frame's body may have `most` bytes.
  Connection(Loop& loop, Fd socket, std::size_t most);

  int socket() const { return socket_.get(); }

  // Reads exactly this many bytes and no more, since what follows may be for a worker.
  void read(std::size_t size, Handler then);
  void write(Bytes bytes);

  // From here on, frames are inside TLS. Those that are sent wait for the handshake.
  void secure(tls::Role role, const Secret& key);

  // Gives each Control frame's body to the handler. With kInTurns, the peer must have read the
  // answer to one before it sends the next: so a flood of them takes no memory, and little of the
  // loop.
  enum class Pace { kAny, kInTurns };
  void read_messages(Pace pace, Handler handler);
  void send(FrameType type, Bytes body);

  // Says the reason, and calls `then` when the peer has closed. Closing with unread bytes would
  // reset the connection, and could lose the reason on its way.
  void say_goodbye(const std::string& reason, Callback then);

  // Does not end a connection whose socket another process has too. No callback runs afterwards.
  void close();

  // Gets each Notice frame's body, at any pace. Without it they are refused.
  Handler on_notice;

  // Called once, from the loop: with a LinkError or a ProtocolError, or with what a handler threw.
  std::function<void(const std::exception&)> on_failure;

 private:
  void await_input();
  void take_input();
  void decrypt(Bytes arrived);
  void deliver_frames();
  void flush();
  void fail(const std::exception& error);

  Loop& loop_;
  Fd socket_;
  std::optional<Watch> watch_;  // goes before the socket does
  std::size_t most_;

  std::optional<tls::Session> tls_;
  bool has_heard_tls_ = false;
  bool has_shaken_hands_ = false;

  std::size_t wanted_ = 0;  // by read(); 0 for frames
  Pace pace_ = Pace::kAny;
  Handler handler_;
  Callback after_goodbye_;
  std::string input_;
  std::string unsealed_;  // frames that wait for the handshake
  std::string output_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
};

}  // namespace rgpu::control
