// A worker's command channel: frames, the commands in them, and the decoder of every call.

#include <sys/socket.h>

#include "generated/worker_calls.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"
#include "server/worker/dispatch/inbox.hpp"
#include "tests/support/own_share.hpp"

namespace {

using namespace rgpu;
using namespace rgpu::worker;

// One would wait for the side channel. The other reserves addresses for an engine, which is cheap
// only without a sanitizer.
bool is_left_out(const Command& command) {
  constexpr std::uint16_t kAwaitChanges = 261;
  constexpr std::uint16_t kOfferContent = 650;
  return command.header.call == kAwaitChanges ||
         (command.header.call == kOfferContent &&
          Reader(command.arguments).get<std::size_t>() > kMaxBulk);
}

// Takes only so much, since a call may ask for any number of bytes.
class Recording final : public ByteStream {
 public:
  explicit Recording(Bytes input) : input_(input) {}

  void write(std::initializer_list<Bytes> parts) override {
    if ((written_ += Gather(parts).left()) > 4 * kMaxBulk) throw LinkError(kConnectionClosed);
  }
  void fill(std::span<std::byte>& destination) override {
    if (destination.size() > input_.rest().size()) throw LinkError(kConnectionClosed);
    std::ranges::copy(input_.take(destination.size()), destination.begin());
    destination = {};
  }
  void shut_down() override {}
  void abandon() override {}

 private:
  Reader input_;
  std::size_t written_ = 0;
};

// The driver follows no pointer. It succeeds a few times in each command, which ends every loop
// that asks it for more.
int successes_left;
CUresult any_function() { return successes_left-- > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

Driver prepare() {
  log::start("worker", "off");
  setenv("RGPU_CACHE_SIZE", "0", 1);
  open_own_share(64 << 20);
  Driver driver(installed(kCpuDevicePart));
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name
#define RGPU_REPLACE(name) driver.name = std::bit_cast<decltype(driver.name)>(&any_function);
  RGPU_DRIVER_FUNCTIONS(RGPU_REPLACE)
  return driver;
}

// The input's frames would seldom keep their sizes right, so half of the inputs are only commands.
Buffer framed(Bytes input) {
  Buffer stream;
  if (input.empty() || (input[0] & std::byte{1}) != std::byte{}) {
    stream.append(input);
    return stream;
  }
  std::uint64_t sequence = 0;
  for (Reader in(input.subspan(1)); in.rest().size() >= 4;) {
    const auto call = in.get<std::uint16_t>();
    const auto flags = in.get<std::uint8_t>();
    const auto size = in.get<std::uint8_t>();
    const Bytes arguments = in.take(std::min<std::size_t>(size, in.rest().size()));
    const auto whole = static_cast<std::uint32_t>(sizeof(CommandHeader) + arguments.size());
    stream.put(
        FrameHeader{.type = FrameType::kCommands, .body_size = whole, .sequence = ++sequence});
    stream.put(CommandHeader{.size = whole,
                             .call = static_cast<std::uint16_t>(call % 1024),
                             .waits = static_cast<std::uint8_t>(flags % 3),
                             .context = flags < 128 ? 0 : kFirstHandle});
    stream.append(arguments);
  }
  return stream;
}

}  // namespace

// That driver never calls back to free what it was given.
extern "C" int __lsan_is_turned_off() { return 1; }

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Driver driver = prepare();
  const Buffer input = framed(bytes_at(data, size));
  Worker worker(Accepted{{std::make_unique<Channel>(std::make_unique<Recording>(input.bytes())),
                          std::make_unique<Channel>(std::make_unique<Recording>(Bytes()))}});
  worker.driver = std::make_unique<Driver>(driver);
  LaneState lane;
  try {
    for (Inbox inbox(worker);;) {
      if (inbox.empty()) inbox.fetch();
      Command command = inbox.pop();
      successes_left = 4;
      if (!is_left_out(command)) execute(worker, lane, command);
    }
  } catch (const std::exception&) {
    return 0;  // as it would end the connection
  }
}
