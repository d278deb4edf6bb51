// Answers workers' Petitions (server/common/worker_config.hpp).
#pragma once

#include "server/pool/workers/watcher.hpp"

namespace rgpu::pool {

class Grants {
 public:
  Grants(Pool& pool, Watcher& watcher) : pool_(pool), watcher_(watcher), pause_(pool.loop) {}

  // Takes its line, which must be closed before the worker is removed.
  void serve(Lease& lease, Worker& worker);

  // Tries again those that wait for another worker's memory.
  void retry();

  // While this is set no question is answered, because it is not known how much is in use.
  bool is_paused = true;

 private:
  struct Question {
    Lease* lease;
    Worker* worker;
    std::weak_ptr<control::Connection> line;  // the two above are there for as long as this is
    Petition ask;
    Clock::time_point asked = Clock::now();
    bool is_measured = false;
  };

  void answer(const Question& question);
  bool needs_measuring(const Question& question, std::uint64_t room) const;
  bool may_be_kept_back(const Question& question) const;
  bool is_about_to_be_freed(const Question& question) const;

  Pool& pool_;
  Watcher& watcher_;
  std::vector<Question> parked_;
  control::Timer pause_;
};

}  // namespace rgpu::pool
