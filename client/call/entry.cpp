// The life of a session: cuInit, threads that end, and fork. Nothing here runs before the
// program's first CUDA call, so a process that makes none is unharmed.

#include "client/call/entry.hpp"

#include "client/memory/fork_snapshots.hpp"
#include "generated/mirrors/shim_calls.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/build_id.hpp"
#include "proto/wire/variables.hpp"

namespace rgpu::client {
namespace {

constexpr std::uint16_t kInitOrigin = 0;  // cuInit is the table's first line

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";

std::atomic<Session*> current_session;
std::atomic<int> driver_version;
thread_local Thread* this_thread;

// Under `opening`.
std::mutex opening;
Session* last_session;  // also one that failed to open, or that belongs to a parent
bool inherited;
CUresult open_failure;
pthread_key_t thread_key;

void end_thread(void* state) {
  const std::unique_ptr<Thread> thread(static_cast<Thread*>(state));
  this_thread = nullptr;
  if (thread->lane.id == 0 || thread->session != current_session) return;
  guard(kInitOrigin, [&] {
    Call call(*thread, kInitOrigin, nullptr);
    const CUresult result = remote::rgpuCloseLane(call);
    call.session().client.close(thread->lane);
    return result;
  });
}

Thread& thread_in(Session& session) {
  if (this_thread == nullptr || this_thread->session != &session) {
    auto fresh = std::make_unique<Thread>();
    fresh->session = &session;
    pthread_setspecific(thread_key, fresh.get());
    this_thread = fresh.release();
  }
  return *this_thread;
}

// The lock is held from here until after the fork.
void before_fork() RGPU_UNCHECKED {
  opening.lock();
  if (last_session == nullptr || inherited) return;
  last_session->client.connection().mutex().lock();
  take_fork_snapshots(*last_session);
}

void after_fork() {
  if (last_session != nullptr && !inherited) last_session->client.connection().mutex().unlock();
  opening.unlock();
}

// The child starts uninitialised. The parent's session is left as it is, threads and all, but for
// what would keep its worker alive or get in the way of the child's own.
void in_child() RGPU_UNCHECKED {
  after_fork();
  if (last_session != nullptr && !std::exchange(inherited, true)) {
    adopt_fork_snapshots(*last_session);
    last_session->client.connection().abandon();
    last_session->addresses.release();
  }
  current_session = nullptr;
  open_failure = CUDA_SUCCESS;
}

void prepare_process() {
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_key_create(&thread_key, end_thread);
    pthread_atfork(before_fork, after_fork, in_child);
  });
}

void configure(Session& session) {
  Call call(thread_in(session), kInitOrigin, nullptr);
  const std::string variables = forwarded_variables();
  for (const char* name : kLogDestinations) {
    if (!setting(name).empty() && !is_forwarded(text(name, "=", setting(name)))) {
      say_once(text(name, " is not served with a file, which the server would write. Set it to ",
                    "stderr or stdout"));
    }
  }
  remote::rgpuConfigure(call, getenv(kVisibleDevices), {variables.data(), variables.size()},
                        session.addresses.reserve_low_addresses(), {.may_defer = Shortcut::kOther});
}

CUresult take_snapshot(Session& session) {
  Call call(thread_in(session), kInitOrigin, nullptr);
  rgpuWindow window{};
  int count = 0;
  rgpuBytes snapshot{};
  if (const CUresult result = remote::rgpuOpen(call, &window, &count, &snapshot)) {
    const bool hidden = result == CUDA_ERROR_NO_DEVICE && getenv(kVisibleDevices) != nullptr;
    if (!hidden && !call.is_lost()) {
      say(text("the server's driver did not start: ", error_name(result), ". Check its GPU"));
    }
    return result;
  }
  session.client.note_open(call.lock());
  session.addresses.reserve_window(window.base, window.size);
  Reader attributes(bytes_at(snapshot.data, snapshot.size));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Device& device = session.devices.emplace_back();
    device.attributes.resize(snapshot.size / sizeof(rgpuAttribute) / count);
    for (rgpuAttribute& attribute : device.attributes) attribute = attributes.get<rgpuAttribute>();
  }
  return CUDA_SUCCESS;
}

// With --lazy this may wait for long, so no lock is held, and a failure does not stick.
CUresult find_lease(std::optional<Lease>& lease) {
  return guard(kInitOrigin, [&] {
    try {
      lease = Lease::from_environment();
    } catch (const NoLease&) {
      return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    if (lease) driver_version = lease->driver_version;
    return CUDA_SUCCESS;
  });
}

// No thread makes handles in a session that failed to open, or that belongs to a parent.
std::uint32_t last_generation() RGPU_UNCHECKED {
  return last_session != nullptr ? last_session->handles.last_generation() : 0;
}

CUresult open_session(const std::optional<Lease>& lease) {
  if (!lease) {
    say(text("this process has no server, because ", kLeaseVariable, " is not set. Start ",
             "it with `rgpu run`, and keep that variable in its environment"));
    return CUDA_ERROR_NO_DEVICE;
  }
  try {
    last_session = new Session(*lease, last_generation());
  } catch (const LinkError& error) {
    const bool has_remedy = is_refusal(error.what(), kOtherWire);
    say(text("cannot reach the server at ", lease->server.str(), ": ", error.what(),
             has_remedy ? "" : ". Check that rgpud is still running there"));
    return kLinkLost;
  }
  inherited = false;
  Session& session = *last_session;
  session.client.start_threads();
  configure(session);
  if (const CUresult result = take_snapshot(session)) return result;
  current_session = &session;
  return CUDA_SUCCESS;
}

}  // namespace

Thread* calling_thread() {
  Session* session = current_session.load(std::memory_order_acquire);
  if (session == nullptr) return nullptr;
  count(session->client.connection().counters(), &Counters::calls);
  return &thread_in(*session);
}

CUresult report(std::uint16_t origin, const std::exception& error) noexcept {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  std::array<char, 512> line{};
  std::snprintf(line.data(), line.size(), "%s failed: %s", shim::export_name(origin), error.what());
  say_once(line.data());
  return CUDA_ERROR_UNKNOWN;
}

CUresult initialize() {
  if (current_session == nullptr) {
    const Uncancellable uncancellable;
    std::optional<Lease> lease;
    if (const CUresult result = find_lease(lease)) return result;
    prepare_process();
    const std::lock_guard one_opener(opening);
    if (current_session == nullptr && open_failure == CUDA_SUCCESS) {
      open_failure = guard(kInitOrigin, [&] { return open_session(lease); });
    }
    if (open_failure != CUDA_SUCCESS) return open_failure;
  }
  return enter(kInitOrigin, nullptr, [](Call& call) {
    shim::follow_log(call);
    return call.is_lost() ? kLinkLost : CUDA_SUCCESS;
  });
}

void close_session() {
  const std::lock_guard one_opener(opening);
  current_session = nullptr;
  open_failure = CUDA_SUCCESS;
  if (last_session == nullptr || inherited) return;
  last_session->client.disconnect();
  last_session->addresses.release();
  pthread_setspecific(thread_key, nullptr);
  delete std::exchange(this_thread, nullptr);
  delete std::exchange(last_session, nullptr);
}

CUresult find_driver_version(int& version) {
  std::optional<Lease> lease;
  if (driver_version == 0) {
    if (const CUresult result = find_lease(lease)) return result;
  }
  version = driver_version;
  return CUDA_SUCCESS;
}

}  // namespace rgpu::client
