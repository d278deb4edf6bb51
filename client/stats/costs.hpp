// What calls have waited for, for --profile and --trace. It lies in a shared file.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <string_view>

namespace rgpu::client {

enum class Why : std::uint8_t {
  kAnswer,
  kDevice,
  kFirstTime,
  kUnsure,
  kCapture,
  kFault,
  kSyncMode,
  kTurnedOff,
  // The rest are no round trips.
  kSending,
  kComparing,
  kOutage,
};

const char* words_for(Why why);

struct Costs {
  using Clock = std::chrono::steady_clock;
  using Count = std::atomic<std::uint64_t>;

  // Two processes may each add one for the same call and reason.
  struct Row {
    enum State : std::uint8_t { kFree, kTaken, kNamed };

    std::atomic<State> state;
    Why why;
    std::array<char, 102> call;
    Count count;
    Count link_ns;
    Count server_ns;
  };

  struct Event {
    std::uint64_t start_ns;
    std::uint64_t link_ns;
    std::uint64_t server_ns;
    std::int32_t process;
    std::int32_t thread;
    std::atomic<std::uint32_t> row;  // counts from 1, and is written last
  };

  // The wait ends now. Of it, the server was busy for that long.
  void add(std::string_view call, Why why, Clock::time_point began, Clock::duration on_server);

  bool keeps_events;
  Count events_added;  // may be more than there is room for
  std::array<Row, 4096> rows;
  std::array<Event, 1 << 20> events;
};

}  // namespace rgpu::client
