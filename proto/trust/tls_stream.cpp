#include "proto/trust/tls_stream.hpp"

#include <sys/socket.h>

#include <mutex>

#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"

namespace rgpu::tls {
namespace {

constexpr std::size_t kRecordBytes = 16 << 10;
constexpr std::size_t kBatchBytes = 8 * kRecordBytes;

// The reader and the writer share a session. Neither holds its lock while it waits for the socket.
class Stream final : public ByteStream {
 public:
  Stream(Fd socket, Role role, const Secret& key)
      : socket_(std::move(socket)), session_(role, key) {
    tcp::tune(socket_.get());
    tcp::limit_read_time(socket_.get(), std::chrono::seconds(kLinkTimeoutSeconds));
    for (bool is_first = true; !session_.shake_hands(); is_first = false) {
      encrypt({}, true);
      if (is_first && role == Role::kLinkClient) check_for_refusal();
      session_.input = receive();
    }
    encrypt({}, true);
    tcp::limit_read_time(socket_.get(), std::chrono::seconds(0));
  }

  // Small parts share a record. Large ones are encrypted from where they lie.
  void write(std::initializer_list<Bytes> parts) override {
    for (Bytes part : parts) {
      if (gathered_.size() + part.size() <= kRecordBytes) {
        gathered_.append(part);
        continue;
      }
      encrypt(gathered_.bytes(), false);
      gathered_.clear();
      for (; part.size() > kBatchBytes; part = part.subspan(kBatchBytes)) {
        encrypt(part.first(kBatchBytes), true);
      }
      encrypt(part, false);
    }
    encrypt(gathered_.bytes(), true);
    gathered_.clear();
  }

  void fill(std::span<std::byte>& destination) override {
    while (!destination.empty()) {
      std::unique_lock lock(mutex_);
      const std::size_t count = session_.read(destination);
      destination = destination.subspan(count);
      if (count != 0) continue;
      lock.unlock();
      const Bytes arrived = receive();
      lock.lock();
      session_.input = arrived;
    }
  }

  void shut_down() override { shutdown(socket_.get(), SHUT_RDWR); }
  void reset() override { tcp::reset(socket_); }
  void abandon() override { socket_ = Fd(); }

 private:
  void encrypt(Bytes bytes, bool and_send) {
    {
      const std::lock_guard lock(mutex_);
      session_.write(bytes);
      if (!and_send) return;
      sending_.clear();
      std::swap(sending_, session_.output);
    }
    tcp::send_all(socket_, {sending_.bytes()});
  }

  Bytes receive() { return Bytes(arrived_).first(receiver_.receive(socket_, arrived_)); }

  void check_for_refusal() {
    std::byte first{};
    ssize_t count = 0;
    while ((count = recv(socket_.get(), &first, 1, MSG_PEEK)) < 0) {
      if (errno != EINTR) tcp::throw_link_error(errno);
    }
    if (count == 0 || starts_record(first)) return;
    Buffer body;
    tcp::channel_on(std::move(socket_))->receive(body);
    throw ProtocolError("a plain frame came in place of TLS");
  }

  Fd socket_;
  tcp::Receiver receiver_;
  std::mutex mutex_;
  Session session_;
  Buffer gathered_;                               // the writer's
  Buffer sending_;                                // the writer's
  std::array<std::byte, kBatchBytes> arrived_{};  // the reader's
};

}  // namespace

std::unique_ptr<Channel> channel_on(Fd socket, Role role, const std::optional<Secret>& key) {
  if (!key) return tcp::channel_on(std::move(socket));
  return std::make_unique<Channel>(std::make_unique<Stream>(std::move(socket), role, *key));
}

}  // namespace rgpu::tls
