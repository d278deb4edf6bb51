// A queue pair that is connected to itself. It shows whether the card can reach some memory, and
// its failure disturbs no link. Failures throw LinkError.
#pragma once

#include "proto/link/verbs/queue_pair.hpp"

namespace rgpu::verbs {

class Loopback final : public QueuePair {
 public:
  // On the port at this end of `link`.
  Loopback(std::shared_ptr<Device> device, const Path& link);

  // The card reads the one, and writes the other.
  void copy(ibv_sge from, ibv_sge to);

 private:
  void completed(std::uint64_t /*id*/) override { --unfinished_; }

  int unfinished_ = 0;
};

}  // namespace rgpu::verbs
