// The frame of commands that is being read. Only the scheduler's reader uses it.
#pragma once

#include "proto/wire/command_packer.hpp"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

class Inbox {
 public:
  explicit Inbox(Worker& worker) : worker_(worker) {}

  bool empty() const { return rest_.done(); }

  // Waits for the next frame, and checks the length of each command in it.
  void fetch();

  CommandHeader peek() const { return Reader(rest_).get<CommandHeader>(); }
  std::uint64_t next_serial() const { return serial_ + 1; }

  // The arguments stay in the frame.
  Command pop();

  // Keeps the frame alive for a command that is still running when another thread reads on.
  std::shared_ptr<Buffer> share() {
    shared_ = true;
    return frame_;
  }

 private:
  Worker& worker_;
  std::shared_ptr<Buffer> frame_ = std::make_shared<Buffer>();
  bool shared_ = false;
  Buffer packed_;
  CommandPacker packer_;
  Reader rest_;
  Block bulk_;
  std::uint64_t serial_ = 0;
};

}  // namespace rgpu::worker
