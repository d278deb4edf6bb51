// What a server has, and who holds what. All of rgpud runs on one thread.
#pragma once

#include <list>
#include <map>

#include "proto/base/mapping.hpp"
#include "proto/control/connection.hpp"
#include "server/common/readings.hpp"
#include "server/pool/link_policy.hpp"
#include "server/state/audit.hpp"
#include "server/state/tokens.hpp"

namespace rgpu::pool {

using control::Clock;

struct Device {
  // The driver names an instance after its GPU and its profile, as in "NVIDIA H100 MIG 1g.10gb".
  bool is_mig() const { return name.find(" MIG ") != name.npos; }

  std::uint32_t index = 0;
  std::string name;
  Uuid uuid{};
  std::string label;               // as CUDA_VISIBLE_DEVICES takes it: by UUID, if it has one
  std::uint64_t bytes = 0;         // 0 if the driver does not say
  std::uint32_t architecture = 0;  // the same; otherwise 75 for compute capability 7.5
  bool is_exclusive = false;       // one process at a time may have a context on it
  std::string findings{};          // a line for each assumption that its self-test found false

  bool is_drained = false;
  std::string fault{};
  std::uint64_t accepted_errors = 0;  // of ECC, which an administrator has seen
  Reading reading{};
};

struct Credentials {
  bool has_token() const { return token != 0; }

  std::string tenant = state::kDefaultTenant;
  std::uint64_t token = 0;
  std::uint64_t quota = 0;  // in bytes; 0 is no limit
};

struct Share {
  std::uint32_t device = 0;
  std::uint64_t bytes = 0;  // 0 if nothing is reserved
};

// One `rgpu run` or `rgpu client`, and through its key the processes under it.
struct Hold {
  bool encrypts(std::string_view transport) const {
    return is_encrypted && (transport == "tcp" || transport == "monitor");
  }

  Key key{};
  std::optional<Secret> secret{};  // with a token
  bool is_encrypted = false;       // on TCP
  bool allows_plain_rdma = false;  // its client has consented
  std::uint64_t token = 0;         // which need not be the lease's

  // Tells the client why. Null after a restart or a break, until the client has come back.
  std::function<void(const std::string&)> on_end{};
  std::function<void(const std::string&)> on_warning{};  // good only while on_end is set
  std::optional<Clock::time_point> due{};                // after a break: by when it must
};

struct Worker {
  Tally* tally() const { return reinterpret_cast<Tally*>(page.data()); }  // null until it is back

  pid_t pid = 0;
  std::uint64_t start_time = 0;  // tells it from a later process with its pid
  Key hold{};
  std::string transport;
  std::optional<Key> mark{};  // if its connection lasts
  bool is_child = false;
  bool was_killed = false;
  bool is_leaving = false;  // its memory is about to be free

  Mapping page{};
  std::shared_ptr<control::Connection> line{};

  std::array<std::uint64_t, kAccounts> granted{};  // with what it has to spare

  // By device: what NVML shows beyond the most firm memory that was granted while it was being
  // asked. NVML counts no soft memory for a process.
  std::array<std::uint64_t, kMaxServedDevices> overhead{};
  std::array<std::uint64_t, kMaxServedDevices> peak{};
  bool is_settled = false;  // it was granted nothing since the last reading, or waits for this one
  std::uint32_t times_unlisted = 0;  // in a row, by NVML, though it had memory

  // The tally's counts when they were last looked at.
  std::uint64_t contexts_measured = 0;
  std::uint64_t frames_seen = 0;
  std::uint64_t received_seen = 0;
  std::uint64_t sent_seen = 0;
};

struct Lease {
  bool reserves() const { return shares.front().bytes != 0; }
  bool is_kept() const { return keep.count() != 0; }

  std::uint64_t number = 0;  // for the log
  std::string id;            // for people; not a secret
  Credentials who;
  std::string owner;
  std::vector<Share> shares;
  std::int64_t granted = 0;     // in seconds since 1970
  std::chrono::seconds keep{};  // for how long it stays while nothing holds it

  std::map<Key, Hold> holds{};
  std::list<Worker> workers{};
  Clock::time_point last_active = Clock::now();
  std::optional<Clock::time_point> over_since{};  // while it holds what it must give back
  bool was_warned = false;                        // of holding more than it asked for

  // Its memory counts as taken until its workers have gone.
  bool has_ended = false;
};

struct TenantCounts {
  std::uint64_t leases_granted = 0;
  std::uint64_t allocations_refused = 0;
  Clock::duration waited{};
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> traffic;  // received and sent
};

// For each tenant. 0 is no limit.
struct Limits {
  std::uint64_t workers = 0;
  std::uint64_t pinned_bytes = 0;
};

struct Pool {
  bool offers(const Device& device) const {
    return !is_drained && !device.is_drained && device.fault.empty();
  }
  const Limits& limits_of(const Credentials& who) const { return limits[who.has_token() ? 1 : 0]; }

  control::Loop& loop;
  state::Folder* folder;  // null without --state
  state::Audit& audit;
  std::array<Limits, 2> limits;  // without a token, and with one
  std::vector<Device> devices;
  int cuda_version = 0;
  std::chrono::seconds grace{};
  LinkPolicy links{};

  std::string driver_version{};
  bool is_drained = false;
  std::map<std::uint64_t, Lease> leases{};  // by number
  std::map<std::string, TenantCounts> counts{};
  std::map<std::string, std::string> warnings{};  // by topic

  // Memory may have become free, or the devices on offer have changed. What follows comes later.
  control::Callback changed{};
};

}  // namespace rgpu::pool
