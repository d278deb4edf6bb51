#include "server/pool/workers/watcher.hpp"

#include "server/common/log.hpp"
#include "server/pool/ledger.hpp"

namespace rgpu::pool {
namespace {

using std::chrono::seconds;

// A driver that has to wake many GPUs starts slowly.
constexpr seconds kFirstPatience{30};
constexpr seconds kPatience{2};
constexpr std::chrono::milliseconds kWithLeases{900};
constexpr seconds kWhenIdle{5};

// A worker is granted memory a moment before it takes any.
constexpr std::uint32_t kMostTimesUnlisted = 3;
constexpr const char* kUnlistedTopic = "unlisted workers";
constexpr const char* kUnlisted =
    "NVML does not list the workers, so the memory of contexts and libraries goes uncounted. Run "
    "rgpud in the host's pid namespace";

}  // namespace

Watcher::~Watcher() {
  if (line_) line_->close();
}

void Watcher::start() {
  last_begun_ = Clock::now();
  may_restart_ = true;
  line_ = std::make_shared<control::Connection>(pool_.loop, backend_.start_watcher(), 0);
  line_->on_failure = [this](const std::exception& error) { lose(error.what()); };
}

void Watcher::measure(control::Callback then) {
  const bool is_stuck = is_asking_ && !patience_.is_set();
  if (!line_ || is_stuck) return pool_.loop.post(std::move(then));
  next_.push_back(std::move(then));
  if (!is_asking_) begin();
}

void Watcher::tick() {
  const Clock::duration age = Clock::now() - last_begun_;
  if (!line_ && may_restart_ && age >= kWhenIdle) start();
  if (line_ && !is_asking_ && age >= (pool_.leases.empty() ? kWhenIdle : kWithLeases)) begin();
}

void Watcher::begin() {
  is_asking_ = true;
  last_begun_ = Clock::now();
  waiting_ = std::exchange(next_, {});
  for (auto& [number, lease] : pool_.leases) {
    for (Worker& worker : lease.workers) {
      if (worker.tally() == nullptr) continue;
      take_back_spare(worker, lease);
      worker.contexts_measured = worker.tally()->contexts_made;
      worker.peak = {};
      for (const Share& share : lease.shares) add_to_grant(worker, firm_account(share.device), 0);
    }
  }
  patience_.after(has_answered_ ? kPatience : kFirstPatience, [this] {
    log::warn(pool_.warnings["nvml"] = "NVML is slow to answer. Check nvidia-smi");
    finish();
  });
  line_->write(bytes_of('?'));
  line_->read(sizeof(Readings), [this](Bytes bytes) { take(Reader(bytes).get<Readings>()); });
}

void Watcher::take(const Readings& readings) {
  if (readings.failure.front() != '\0') {
    may_restart_ = false;
    return lose(readings.failure.data());
  }
  pool_.driver_version = readings.driver_version.data();
  for (Device& device : pool_.devices) device.reading = readings.devices[device.index];
  on_readings();
  if (readings.holdings == 0) return take(std::span<const Holding>());
  line_->read(readings.holdings * sizeof(Holding), [this](Bytes bytes) {
    std::vector<Holding> holdings;
    for (Reader in(bytes); !in.done();) holdings.push_back(in.get<Holding>());
    take(holdings);
  });
}

void Watcher::take(std::span<const Holding> holdings) {
  std::map<std::pair<pid_t, std::uint32_t>, std::uint64_t> held;
  for (const Holding& holding : holdings) held[{holding.pid, holding.device}] = holding.bytes;
  for (auto& [number, lease] : pool_.leases) {
    for (Worker& worker : lease.workers) {
      bool is_missing = false;
      for (const Share& share : lease.shares) {
        const std::uint64_t bytes = held[{worker.pid, share.device}];
        // What was granted a moment ago may not be allocated yet, and would hide as much.
        std::uint64_t& overhead = worker.overhead[share.device];
        overhead = std::max(bytes - std::min(bytes, worker.peak[share.device]),
                            worker.is_settled ? 0 : overhead);
        is_missing = is_missing || (bytes == 0 && worker.peak[share.device] != 0);
        if (bytes != 0) pool_.warnings.erase(kUnlistedTopic);
      }
      worker.is_settled = true;
      worker.times_unlisted = is_missing && !worker.is_leaving ? worker.times_unlisted + 1 : 0;
      if (worker.times_unlisted == kMostTimesUnlisted &&
          pool_.warnings.try_emplace(kUnlistedTopic, kUnlisted).second) {
        log::warn(kUnlisted);
      }
    }
  }
  pool_.warnings.erase("nvml");
  patience_.cancel();
  is_asking_ = false;
  has_answered_ = true;
  for (control::Callback& then : std::exchange(waiting_, {})) pool_.loop.post(std::move(then));
  if (!next_.empty()) begin();
}

void Watcher::finish() {
  for (auto* callbacks : {&waiting_, &next_}) {
    for (control::Callback& then : std::exchange(*callbacks, {})) pool_.loop.post(std::move(then));
  }
}

void Watcher::lose(const std::string& cause) {
  const std::string words =
      "without NVML, faults of GPUs and the memory of contexts and libraries go unnoticed: " +
      cause;
  if (std::exchange(pool_.warnings["nvml"], words) != words) {
    pool_.folder != nullptr ? log::warn(words) : log::info(words);
  }
  std::exchange(line_, nullptr)->close();
  patience_.cancel();
  is_asking_ = false;
  for (auto& [number, lease] : pool_.leases) {
    for (Worker& worker : lease.workers) worker.overhead = {};
  }
  finish();
}

}  // namespace rgpu::pool
