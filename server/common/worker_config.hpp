// What rgpud and a worker tell each other. A worker outlives the rgpud that started it, also across
// a change of the wire, so all but the WorkerConfig may only gain fields.
#pragma once

#include <atomic>
#include <csignal>

#include "proto/base/text.hpp"
#include "proto/link/channel.hpp"
#include "proto/trust/secrets.hpp"
#include "proto/wire/build_id.hpp"

namespace rgpu {

inline constexpr std::uint32_t kMaxServedDevices = 64;

// A worker's descriptors, after stdin, stdout and stderr.
enum WorkerDescriptor : int {
  kLinkDescriptor = 3,
  kSideDescriptor,    // with TCP
  kDaemonDescriptor,  // has the WorkerConfig, and then takes Petitions
  kTallyDescriptor,
  kCacheDescriptor,   // the tenant's folder, if the worker has a user of its own
  kUsageDescriptor,   // for the CPU device
  kSearchDescriptor,  // a folder without libraries, until the worker puts another in its place
};

// What a worker gets when rgpud ends and no other will follow. It then ends its process group.
inline constexpr int kOrphanSignal = SIGPWR;

// It is first in a worker's LD_LIBRARY_PATH. The loader reads that once, and forgets a folder that
// does not exist, but a worker learns only later which libraries it is to load.
inline std::string search_folder() { return text("/proc/self/fd/", kSearchDescriptor, "/"); }

using Uuid = std::array<char, 16>;

inline constexpr std::string_view kEarlyFlagFinding =
    "the driver may flag a copy as done too early, so each copy is waited for, which is slower";

struct WorkerConfig {
  struct Device {
    std::uint32_t index = 0;  // among the server's
    Uuid uuid{};
    std::uint64_t bytes = 0;
    std::uint64_t share = 0;  // 0 if nothing is reserved
  };

  // The installed files may have been replaced while rgpud runs, so a worker checks these two.
  std::uint64_t wire = kThisBuild.wire;
  std::uint64_t size = sizeof(WorkerConfig);

  std::uint32_t user = 0;  // the uid and gid to take, unless 0
  std::array<char, 64> tenant{};
  std::array<char, 64> rendezvous{};  // where to find the next rgpud; empty if there will be none
  bool is_encrypted = false;
  std::array<Secret, 2> tls_keys{};  // of the two sockets
  bool needs_tls = false;            // for them, or for those of a later link
  std::uint32_t grace_seconds = 0;   // 0 unless the connection is a lasting one
  Key mark{};
  bool has_token = false;
  Key tenant_key{};              // which its workers show each other
  bool distrusts_flags = false;  // a device's self-test has kEarlyFlagFinding
  std::uint32_t device_count = 0;
  std::array<Device, kMaxServedDevices> devices{};
};

// A worker whose connection lasts listens here. When its client returns, rgpud connects, and sends
// the new sockets' descriptors and then a Return.
inline std::string resume_socket_of(const Key& mark, int worker) {
  return text("@rgpu-worker-1-", to_hex(bytes_of(mark)), "-", worker);
}

struct Return {
  std::uint8_t is_verbs = 0;
  std::uint8_t is_encrypted = 0;
  std::array<Secret, 2> tls_keys{};
};
static_assert(sizeof(Return) == 66);

// What memory is counted under. Soft memory need not take room on the device: it is managed, or it
// is another process's.
using Account = std::uint32_t;
constexpr Account firm_account(std::uint32_t device) { return device; }
constexpr Account soft_account(std::uint32_t device) { return kMaxServedDevices + device; }
constexpr std::uint32_t device_of(Account account) { return account % kMaxServedDevices; }
inline constexpr Account kPinnedAccount = 2 * kMaxServedDevices;
inline constexpr Account kAccounts = kPinnedAccount + 1;

// A page that the two share. A worker asks for bytes only when it has too few to spare, and frees
// without a word; rgpud takes the spare ones back when it needs them.
struct Tally {
  using Count = std::atomic<std::uint64_t>;

  std::array<Count, kAccounts> granted{};  // rgpud's copy, for its successor
  std::array<Count, kAccounts> spare{};
  Count frames{};         // of commands
  Count waiting_calls{};  // that are running now
  Count contexts_made{};
  Traffic traffic;
  Count frees_follow{};  // 1 while its client keeps some back
};
static_assert(sizeof(Tally) == 2112);

// Answered with a u64. A worker that comes to the rendezvous first sends its Tally's descriptor.
struct Petition {
  enum Kind : std::uint32_t {
    kTake = 1,   // 1 if the bytes are granted, else 0
    kForce = 2,  // the driver has taken them already
    kRoom = 3,   // how many could be taken; kNoLimit if that is for the driver alone to say
  };
  Kind kind{};
  Account account = 0;
  std::uint64_t bytes = 0;
};
static_assert(sizeof(Petition) == 16);

inline constexpr std::uint64_t kNoLimit = UINT64_MAX;

}  // namespace rgpu
