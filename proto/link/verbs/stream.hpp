// Bytes by SEND, through registered slots at both ends. A message is sent only when the peer has
// given credit for it, which is when it has posted a receive.
#pragma once

#include "proto/link/tcp/socket.hpp"
#include "proto/link/verbs/queue_pair.hpp"

namespace rgpu::verbs {

class Stream final : public ByteStream, public QueuePair {
 public:
  static constexpr std::uint32_t kMostSlots = 32;

  Stream(const std::shared_ptr<Connection>& connection, Window window, Urgency urgency);
  ~Stream() override { close(); }

  // After connect(): posts the receives.
  void start(Window peer);

  void write(std::initializer_list<Bytes> parts) override;
  void fill(std::span<std::byte>& destination) override;
  void drain() override;
  void shut_down() override { connection().shut_down(); }
  void reset() override { tcp::reset(connection().socket); }
  void abandon() override { connection().abandon(); }

 private:
  // Messages without bytes. Two may be on their way, and some not yet replaced by a new receive.
  static constexpr std::uint32_t kMostNotes = 4;
  static constexpr std::uint32_t receives_for(std::uint32_t slots) {
    return slots + slots / 4 + kMostNotes;
  }

  void completed(std::uint64_t id) override;
  void received(std::uint32_t slot);
  void replenish();
  void send_note();
  std::uint32_t room() const;

  std::size_t send_offset(std::uint32_t message) const;
  std::size_t receive_offset(std::uint32_t slot) const;
  std::size_t note_offset() const { return receive_offset(receives_for(window_.slots)); }

  const Window window_;
  Window peer_;
  Buffers buffers_;

  // Counts of messages with bytes. They wrap.
  std::uint32_t sent_ = 0;
  std::uint32_t signalled_ = 0;
  std::uint32_t finished_ = 0;  // their slots may be used again
  std::uint32_t credited_ = 0;  // by the peer
  std::uint32_t consumed_ = 0;
  std::uint32_t replaced_ = 0;  // consumed, and replaced by a new receive
  std::uint32_t told_ = 0;      // the last `replaced_` that the peer was sent
  std::uint32_t arrived_ = 0;

  std::uint32_t notes_in_flight_ = 0;
  std::vector<std::uint32_t> idle_slots_;

  struct Message {
    std::uint32_t slot = 0;
    Bytes unread;
  };
  std::array<Message, kMostSlots> inbox_{};
};

}  // namespace rgpu::verbs
