// A connection that the daemon holds. Each pending operation keeps it alive.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "proto/codec.hpp"
#include "server/daemon/asio.hpp"

namespace rgpu::daemon {

class Peer : public std::enable_shared_from_this<Peer> {
 public:
  // `count` is raised for as long as this peer exists.
  Peer(Socket socket, std::size_t& count);
  Peer(const Peer&) = delete;
  ~Peer();

  const std::string& name() const { return name_; }
  int socket() { return socket_.native_handle(); }

  // Reads exactly these bytes. If `then` throws, the peer is refused with that reason.
  void read(void* destination, std::size_t size, std::function<void()> then);

  // Reads one Control frame.
  void read_message(std::function<void(Bytes)> then);
  void send_message(const std::string& message);

  // Refuses the peer unless cancel_deadline() comes first.
  void set_deadline(std::chrono::seconds limit);
  void cancel_deadline() { timer_.cancel(); }

  // Logs the reason, says it to the peer, and closes.
  void refuse(const std::string& reason);

  // Closes the daemon's descriptor without ending the connection, which a worker may now hold.
  void close();

  Preamble preamble;
  std::function<void()> on_close;  // called once

 private:
  void send(FrameType type, const std::string& body, std::function<void()> then);
  void drain();

  Socket socket_;
  asio::steady_timer timer_;
  std::size_t& count_;
  std::string name_;
  FrameHeader header_;
  Buffer body_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  bool refused_ = false;
};

}  // namespace rgpu::daemon
