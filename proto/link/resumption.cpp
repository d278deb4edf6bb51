#include "proto/link/resumption.hpp"

namespace rgpu {

Resumption::Resumption(Channel& commands, Channel& side)
    : commands_(commands.outlast([this](const char* cause) { note_break(cause); })),
      side_(side.outlast([this](const char* cause) { note_break(cause); })) {}

void Resumption::note_break(std::string_view cause) {
  {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(is_broken_, true)) last_ = {std::string(cause), last_.number + 1};
    changed_.notify_all();
  }
  commands_.cut();
  side_.cut();
}

Resumption::Break Resumption::await_break() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return is_broken_; });
  return last_;
}

bool Resumption::await_repair(const Break& broken, std::chrono::steady_clock::duration limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit,
                           [&] { return !is_broken_ || last_.number != broken.number; });
}

Positions Resumption::detach() {
  note_break("the client has left it");
  return {.commands = commands_.detach(), .side = side_.detach()};
}

// A failure between the steps cuts only what is attached. The other stream then fails with the
// peer's end of it, or is cut by the next detach().
void Resumption::attach(Channels fresh, const Positions& peers) {
  {
    const std::lock_guard lock(mutex_);
    is_broken_ = false;
    changed_.notify_all();
  }
  commands_.attach(fresh.commands->release(), peers.commands);
  side_.attach(fresh.side->release(), peers.side);
}

// The side channel first, since its reader never stops.
void Resumption::replay() {
  side_.replay();
  commands_.replay();
}

void send_positions(Channel& channel, const Positions& positions) {
  channel.send({FrameType::kSetUp, bytes_of(positions)});
}

Positions receive_positions(Channel& channel) {
  Buffer body;
  if (channel.receive(body).type != FrameType::kSetUp) {
    throw ProtocolError("a frame came before the connection was resumed");
  }
  return Reader(body.bytes()).get<Positions>();
}

}  // namespace rgpu
