// Takes a new link from a client whose last one has broken, and ends the worker if none comes.
#pragma once

#include "server/worker/worker.hpp"

namespace rgpu::worker {

class ResumeListener {
 public:
  ResumeListener(Worker& worker, std::string rdma_port)
      : worker_(worker), rdma_port_(std::move(rdma_port)) {}

  // For a connection that lasts. Starts its threads.
  void open();

  // rgpud will end this worker when the client's process ends.
  void note_watched() { is_watched_ = true; }

 private:
  [[noreturn]] void listen();
  [[noreturn]] void count_down();
  bool is_back_in_time(const Resumption::Break& broken);
  bool take_link(const Fd& daemon);

  Worker& worker_;
  std::string rdma_port_;
  Fd listener_;
  uid_t daemons_user_ = 0;
  std::atomic<bool> is_watched_ = false;
  std::atomic<bool> has_knocked_ = false;  // since the present link was made
  std::atomic<int> unfinished_ = 0;

  std::mutex changing_;
  std::uint64_t last_attempt_ = 0;
};

}  // namespace rgpu::worker
