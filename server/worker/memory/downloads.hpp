// Downloads that the device has been told to make, until their bytes are on the link. Finished
// ones leave before every reply and host call, so the program has them by the time that it can
// know they are done. A copy whose span the device uses by itself is only watched until it is done.
#pragma once

#include <condition_variable>
#include <vector>

#include "server/worker/link/region_transfers.hpp"

namespace rgpu::worker {

// Sends the block's bytes as a piece of a download.
void deliver(Link& link, const Piece& piece, Block block, Audience audience);

class Downloads {
 public:
  explicit Downloads(Link& link) : link_(link) {}

  // Before the first write is added.
  void write_by(RegionTransfers& transfers) { transfers_ = &transfers; }

  // With `hurry`, the sender thread looks at once, so that the transfer overlaps with later calls.
  void add(Piece piece, Block block, bool hurry);

  // The block's bytes go to the span, and then the ticket, unless it is 0, is finished.
  void add_write(const RegionSpan& span, std::uint64_t ticket, Block block, bool hurry);

  // The ticket is finished when the block is done.
  void add_mark(std::uint64_t ticket, Block block);

  // The client is told when the block is done, after the downloads that were done before it.
  void add_record(const EventRecord& record, Block block);

  // Makes no CUDA call.
  void deliver_finished(Audience audience);

  // Gives up those of a context that is gone.
  void forget(HandleId context);

  // The body of the thread that delivers while no call waits.
  void run_sender();
  void stop_sender();

 private:
  enum class Way { kFrame, kWrite, kMark, kRecord };

  struct Download {
    Way way{};
    Piece piece;
    Block block;
    RegionSpan span{};
    bool finished = false;
  };

  void enqueue(Download download, bool hurry);

  // Writes those at the start that are writes, and returns their number.
  std::size_t write(std::span<Download> downloads);

  Link& link_;
  RegionTransfers* transfers_ = nullptr;
  std::mutex delivering_;  // held from choosing to sending, so that nothing overtakes a delivery
  std::vector<Download> leaving_;
  std::vector<RegionTransfers::Move> writes_;

  std::mutex mutex_;  // taken after delivering_
  std::vector<Download> pending_;
  std::uint64_t added_ = 0;
  bool hurried_ = false;
  bool parked_ = false;
  bool stopped_ = false;
  std::condition_variable wake_;
};

}  // namespace rgpu::worker
