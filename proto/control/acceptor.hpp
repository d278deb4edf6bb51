// Takes a listening socket's connections, on a loop.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/control/loop.hpp"

namespace rgpu::control {

class Acceptor {
 public:
  Acceptor(Loop& loop, Fd listener);

  int socket() const { return listener_.get(); }

  // For each connection from now on. While descriptors or memory are lacking, connections wait,
  // and `on_shortage` gets the errno twice a second.
  void start(std::function<void(Fd)> on_connection, std::function<void(int)> on_shortage = {});

 private:
  void take_one();

  Fd listener_;
  Watch watch_;
  Timer pause_;
  std::function<void(Fd)> on_connection_;
  std::function<void(int)> on_shortage_;
};

}  // namespace rgpu::control
