#include "shim/nvml/session.hpp"

#include <pthread.h>

#include <mutex>

#include "client/connection/dial.hpp"
#include "proto/api/nvml/monitor.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/link/tcp/socket.hpp"

namespace rgpu::nvml {
namespace {

// A driver that has to wake many GPUs starts slowly.
constexpr std::chrono::seconds kOpenLimit{60};

// Handles are these addresses, one for each device.
std::array<std::uint64_t, 256> handles;

std::mutex mutex;

// Never destroyed: exit handlers call nvmlShutdown.
Session& session() {
  static Session* const only = [] {
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                   [] {
                     session().leave_to_parent();
                     mutex.unlock();
                   });
    return new Session;
  }();
  return *only;
}

template <class Body>
Result locked(Body body) noexcept {
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  Result result = kUnknown;
  try {
    Session& own = session();
    const std::lock_guard lock(mutex);
    result = body(own);
  } catch (const Failure& failure) {
    result = failure.result;
  } catch (const std::bad_alloc&) {
    result = kNoMemory;
  } catch (const std::exception& error) {
    say_once(error.what());
  }
  pthread_setcancelstate(cancel_state, nullptr);
  return result;
}

}  // namespace

Reader Session::exchange(Bytes question) {
  channel_->send({FrameType::kCommands, question});
  if (channel_->receive(reply_).type != FrameType::kReply) {
    throw ProtocolError("its answer is not a reply");
  }
  return Reader(reply_.bytes());
}

// A question changes nothing, so it may be put again, to a new worker.
Reader Session::exchange_across_breaks(Bytes question) {
  constexpr int kMostBreaks = 3;
  for (int breaks = 0;; connect()) {
    try {
      return exchange(question);
    } catch (const Goodbye&) {
      throw;
    } catch (const LinkError&) {
      if (!has_grace_ || ++breaks > kMostBreaks) throw;
    }
  }
}

// Throws std::runtime_error with the cause and the remedy.
void Session::connect() {
  const auto lease = client::Lease::from_environment();
  if (!lease) {
    throw std::runtime_error(text("this process has no server, because ", kLeaseVariable, " is ",
                                  "not set. Start it with `rgpu run`, and keep that variable"));
  }
  has_grace_ = lease->grace.count() != 0;
  try {
    client::outlasting_trouble(*lease, [&] {
      client::MonitorEnd end = client::dial_monitor(*lease);
      channel_ = std::move(end.channel);
      tcp::limit_read_time(end.socket, kOpenLimit);
      Reader reply = exchange(bytes_of(monitor::kOpen));
      if (reply.get<Result>() != kSuccess) throw std::runtime_error(printable(reply.rest()));
      device_count_ = std::min<std::uint32_t>(reply.get<std::uint32_t>(), handles.size());
      tcp::limit_read_time(end.socket, std::chrono::seconds(kLinkTimeoutSeconds));
    });
  } catch (const Goodbye&) {
    throw;
  } catch (const LinkError& error) {
    throw std::runtime_error(text("cannot reach the server at ", lease->server.str(), ": ",
                                  error.what(), ". Check that rgpud is still running there"));
  }
}

Result Session::initialise() {
  try {
    if (!channel_) connect();
  } catch (const client::NoLease&) {
    return kDriverNotLoaded;
  } catch (const std::runtime_error& error) {
    channel_.reset();
    say_once(text("NVML cannot start: ", error.what()));
    return kDriverNotLoaded;
  }
  is_lost_ = false;
  ++users_;
  return kSuccess;
}

void* Session::device_at(std::uint32_t index) const {
  require(index < device_count_);
  return &handles[index];
}

std::uint32_t Session::index_of(const void* device) const {
  for (std::uint32_t index = 0; index < device_count_; ++index) {
    if (device == &handles[index]) return index;
  }
  throw Failure{kInvalidArgument};
}

Reader Session::ask(const Buffer& question) {
  require(!is_lost_, kGpuIsLost);
  try {
    if (!channel_) connect();
    Reader reply = exchange_across_breaks(question.bytes());
    const auto result = reply.get<Result>();
    require(result == kSuccess, result);
    return reply;
  } catch (const std::runtime_error& error) {
    channel_.reset();
    is_lost_ = true;
    say(text("NVML lost the server: ", error.what(),
             ". Queries fail until nvmlInit succeeds again; see the server's log"));
    throw Failure{kGpuIsLost};
  }
}

void Session::leave_to_parent() {
  if (channel_) channel_->abandon();
  channel_.reset();
}

Result enter(const std::function<void(Session&)>& body) noexcept {
  return locked([&](Session& own) {
    require(own.is_initialised(), kUninitialized);
    body(own);
    return kSuccess;
  });
}

Result initialise() noexcept {
  return locked([](Session& own) { return own.initialise(); });
}

}  // namespace rgpu::nvml
