#include "tests/wire/fixture.hpp"

#include <sys/uio.h>

#include "client/call/entry.hpp"
#include "client/cli/run/reports/report_file.hpp"
#include "tests/wire/in_process_server.hpp"
#include "tests/wire/mock_device.hpp"

namespace rgpu::test {
namespace {

std::mutex lines_mutex;
std::vector<std::string> lines;

const cli::Shared<client::Counters>& counters() {
  static const cli::Shared<client::Counters> shared("the tests");
  return shared;
}

void clear_settings() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("RGPU_") || variable.starts_with("CUDA_"))
      names.emplace_back(variable.substr(0, variable.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

}  // namespace

extern "C" ssize_t __real_writev(int file, const iovec* parts, int count);

extern "C" ssize_t __wrap_writev(int file, const iovec* parts, int count) {
  if (file != STDERR_FILENO) return __real_writev(file, parts, count);
  const std::lock_guard lock(lines_mutex);
  std::string& line = lines.emplace_back();
  for (const iovec& part : std::span(parts, count))
    line.append(static_cast<const char*>(part.iov_base), part.iov_len);
  return std::ssize(line);
}

WireTest::WireTest() {
  clear_settings();
  setenv("RGPU_FLUSH_US", "60000000", 1);
  setenv("RGPU_CACHE_SIZE", "0", 1);
  add_mock_device(driver);
}

// The script goes first, since its bodies may refer to variables of the test.
WireTest::~WireTest() {
  driver.end_script();
  cuDevicePrimaryCtxReset_v2(0);
  client::close_session();
  server_.reset();
  EXPECT_EQ(said(), std::vector<std::string>());
}

void WireTest::give_lease() {
  server_ = std::make_unique<InProcessServer>(client::parse_transports(link).at(0));
  client::Lease lease = server_->lease();
  lease.counters = counters().path();
  lease.reserves = reserves_share;
  setenv(kLeaseVariable, lease.str().c_str(), 1);
}

void WireTest::start() {
  if (!server_) give_lease();
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
  EXPECT_OK(cuCtxSetCurrent(context));
  EXPECT_OK(cuModuleLoadData(&module, ".version 8.0\n"));
  EXPECT_OK(cuModuleGetFunction(&kernel, module, "kernel"));
  word = new_memory(4);
  driver.forget_calls();
}

// This call always waits, follows all threads' deferred calls, and changes nothing at either end.
void WireTest::flush() {
  EXPECT_OK(cuProfilerStop());
  driver.forget_last_call(key_of(cuProfilerStop));
  ++flushes_;
}

Cost WireTest::cost_of(const std::function<void()>& work) {
  const auto so_far = [this]() -> Cost {
    const auto read = [](std::uint64_t figure) { return static_cast<std::int64_t>(figure); };
    return {read(counters()->calls) - flushes_, read(counters()->round_trips) - flushes_,
            read(counters()->bytes_sent), read(counters()->bytes_received)};
  };
  const Cost before = so_far();
  work();
  const Cost after = so_far();
  return {after.calls - before.calls, after.round_trips - before.round_trips,
          after.bytes_sent - before.bytes_sent, after.bytes_received - before.bytes_received};
}

std::vector<std::string> WireTest::said() {
  const std::lock_guard lock(lines_mutex);
  return std::exchange(lines, {});
}

std::jthread WireTest::in_thread(std::function<void()> work) const {
  return std::jthread([context = context, work = std::move(work)] {
    EXPECT_OK(cuCtxSetCurrent(context));
    work();
  });
}

CUstream WireTest::new_stream(unsigned flags) {
  CUstream stream = nullptr;
  EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent WireTest::new_event(unsigned flags) {
  CUevent event = nullptr;
  EXPECT_OK(cuEventCreate(&event, flags));
  return event;
}

CUdeviceptr WireTest::new_memory(std::size_t size) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc_v2(&address, size));
  return address;
}

unsigned WireTest::read_word(CUdeviceptr address) {
  unsigned value = 0;
  EXPECT_OK(cuMemcpyDtoH_v2(&value, address, sizeof value));
  return value;
}

CUresult WireTest::launch(CUstream stream, unsigned value) {
  std::array<void*, 2> parameters{&word, &value};
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr);
}

WireTestInMode::WireTestInMode() {
  link = GetParam().substr(0, GetParam().find('_'));
  if (GetParam().ends_with("_sync")) setenv("RGPU_SYNC", "1", 1);
}

}  // namespace rgpu::test
