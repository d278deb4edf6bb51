// rgpud's end of its watcher (server/common/readings.hpp): the devices' readings, and what workers
// hold beyond what they were granted.
#pragma once

#include "server/pool/workers/backend.hpp"

namespace rgpu::pool {

class Watcher {
 public:
  // Nothing is read until start().
  Watcher(Pool& pool, const Backend& backend)
      : pool_(pool), backend_(backend), patience_(pool.loop) {}
  ~Watcher();

  void start();
  bool is_running() const { return line_ != nullptr; }

  // Calls back, from the loop, after a reading that began after this call or after giving up on it.
  void measure(control::Callback then);

  // Measures if it is time to, and starts a watcher that has ended again.
  void tick();

  control::Callback on_readings;

 private:
  void begin();
  void take(const Readings& readings);
  void take(std::span<const Holding> holdings);
  void finish();
  void lose(const std::string& cause);

  Pool& pool_;
  const Backend& backend_;
  std::shared_ptr<control::Connection> line_;
  control::Timer patience_;
  bool is_asking_ = false;
  bool has_answered_ = false;
  bool may_restart_ = false;
  Clock::time_point last_begun_;
  std::vector<control::Callback> waiting_;  // for the reading that has begun
  std::vector<control::Callback> next_;
};

}  // namespace rgpu::pool
