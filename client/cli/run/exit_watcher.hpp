// Learns when a process of the command ends. To its worker, that looks like a broken link.
#pragma once

#include <list>

#include "client/connection/lease.hpp"
#include "proto/control/acceptor.hpp"

namespace rgpu::cli {

// A process connects, sends a client::Password, and keeps the socket open.
class ExitWatcher {
 public:
  ExitWatcher(control::Loop& loop, const Key& lease, std::function<void(const Key& mark)> on_end);

  const std::string& name() const { return name_; }

 private:
  struct Process {
    Process(control::Loop& loop, Fd accepted)
        : socket(std::move(accepted)), watch(loop, socket.get()) {}

    Fd socket;
    control::Watch watch;
    std::optional<Key> mark{};
  };

  void admit(Fd socket);
  void hear(std::list<Process>::iterator process);

  control::Loop& loop_;
  Key lease_;
  std::function<void(const Key&)> on_end_;
  std::string name_;
  control::Acceptor acceptor_;
  std::list<Process> processes_;
};

}  // namespace rgpu::cli
