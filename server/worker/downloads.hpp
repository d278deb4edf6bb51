// Downloads that the device has been told to make, until their bytes are on the link. Finished
// ones leave before every reply and host call, so the program has them by the time that it can
// know they are done.
#pragma once

#include <condition_variable>
#include <vector>

#include "server/worker/link.hpp"
#include "server/worker/staging.hpp"

namespace rgpu::worker {

class Downloads {
 public:
  explicit Downloads(Link& link) : link_(link) {}

  // With `hurry`, the courier looks at once, so that the transfer overlaps with later calls.
  void add(Piece piece, Block block, bool hurry);

  // Makes no CUDA call.
  void deliver_finished(Audience audience);

  // Gives up those of a context that is gone.
  void forget(Name context);

  // The body of the thread that delivers while no call waits.
  [[noreturn]] void run_courier();

 private:
  struct Download {
    Piece piece;
    Block block;
    bool finished = false;
  };

  Link& link_;
  std::mutex delivering_;  // held from choosing to sending, so that nothing overtakes a delivery
  std::vector<Download> leaving_;

  std::mutex mutex_;  // taken after delivering_
  std::vector<Download> pending_;
  std::uint64_t added_ = 0;
  bool hurried_ = false;
  bool parked_ = false;
  std::condition_variable wake_;
};

}  // namespace rgpu::worker
