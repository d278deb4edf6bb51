// Tells the worker's own time from the link's, for `rgpu run --profile`. It reads no clock until a
// command has asked to be timed.
#pragma once

#include <atomic>
#include <chrono>

namespace rgpu::worker {

class Stopwatch {
 public:
  static constexpr bool kAwaitsWork = true;

  // For the scope of a read or a write.
  class OnLink {
   public:
    explicit OnLink(Stopwatch& watch, bool awaits_work = false)
        : watch_(watch), began_(watch.is_on_ ? now() : 0), awaits_work_(awaits_work) {}
    OnLink(const OnLink&) = delete;
    ~OnLink() {
      constexpr std::int64_t kIdle = 5000;  // longer than it takes to read what is there
      if (began_ == 0) return;
      const std::int64_t ended = now();
      if (awaits_work_ && ended - began_ > kIdle) {
        watch_.last_idle_ = ended;
      } else if (!awaits_work_) {
        watch_.on_link_ += ended - began_;
      }
    }

   private:
    Stopwatch& watch_;
    std::int64_t began_;
    bool awaits_work_;
  };

  struct Start {
    std::int64_t time = 0;
    std::int64_t on_link = 0;
  };

  // The commands since the worker was last idle count too, as a waiting call waits for them.
  Start start() {
    return {is_on_.exchange(true) ? last_idle_.load() : last_idle_ = now(), on_link_};
  }

  std::uint64_t busy_since(const Start& start) const {
    return std::max<std::int64_t>(now() - start.time - (on_link_ - start.on_link), 0);
  }

 private:
  static std::int64_t now() {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  }

  std::atomic<bool> is_on_ = false;
  std::atomic<std::int64_t> last_idle_ = 0;
  std::atomic<std::int64_t> on_link_ = 0;
};

}  // namespace rgpu::worker
