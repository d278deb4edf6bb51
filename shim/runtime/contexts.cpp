#include "shim/runtime/contexts.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>

#include "by_hand.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"
#include "shim/runtime/registry.hpp"

namespace rgpu::runtime {
namespace {

constexpr int kMaxDevices = 256;

// Threads that race to set these store the same values, so no lock is needed.
std::atomic<int> devices;  // 0 until the driver has started
std::array<std::atomic<CUcontext>, kMaxDevices> primaries;

void require_new_driver() {
  int driver = 0;
  check(cuDriverGetVersion(&driver));
  if (driver / 1000 >= kVersion / 1000) return;
  std::array<char, 256> line{};
  std::snprintf(line.data(), line.size(),
                "this program uses the runtime of CUDA %d, but the GPU's driver supports only CUDA "
                "%d.%d. Update that driver, or use a build for CUDA %d",
                kVersion / 1000, driver / 1000, driver % 1000 / 10, driver / 1000);
  say_once(line.data());
  fail(cudaErrorInsufficientDriver);
}

bool is_active(int device) {
  unsigned flags = 0;
  int active = 0;
  check(cuDevicePrimaryCtxGetState(device, &flags, &active));
  return active != 0;
}

// -1 if the context is not a primary one that the runtime has retained.
int owner_of(CUcontext context) {
  for (int device = 0; context != nullptr && device < devices; ++device) {
    if (primaries[device] == context) return device;
  }
  return -1;
}

// The runtime holds a reference to a primary context that it finds current, so that the context
// outlives the release by whoever made it so.
void adopt(CUcontext context, int device) {
  if (device >= devices || !is_active(device)) return;
  CUcontext primary = nullptr;
  check(cuDevicePrimaryCtxRetain(&primary, device));
  if (primary == context) {
    primaries[device] = primary;
  } else {
    check(cuDevicePrimaryCtxRelease_v2(device));
  }
}

void select(int device) {
  check(cuCtxSetCurrent(primary_context(device)));
  this_thread().device = device;
  this_thread().has = Needs::kContext;
  load_eagerly();
}

// Every context can map host memory, so that flag is always reported and never set.
void set_flags(int device, unsigned flags) {
  require((flags & ~cudaDeviceMask) == 0);
  check(cuDevicePrimaryCtxSetFlags_v2(device, flags & ~cudaDeviceMapHost));
}

}  // namespace

void start_driver() {
  if (devices != 0) return;
  check(cuInit(0));
  require_new_driver();
  int count = 0;
  check(cuDeviceGetCount(&count));
  require(count > 0, cudaErrorNoDevice);
  devices = std::min(count, kMaxDevices);
}

int device_count() { return devices; }

void require_device(int device) {
  require(device >= 0 && device < devices, cudaErrorInvalidDevice);
}

// A reset leaves the context inactive until it is retained again.
CUcontext primary_context(int device) {
  require_device(device);
  CUcontext context = primaries[device];
  if (context == nullptr || !is_active(device)) {
    const CUresult result = cuDevicePrimaryCtxRetain(&context, device);
    // After a fault, even a reset may not bring the device back for this process.
    require(!is_sticky(result), cudaErrorDevicesUnavailable);
    check(result);
    primaries[device] = context;
  }
  return context;
}

void ensure_context() {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  if (context == nullptr) return select(this_thread().device);
  if (const int owner = owner_of(context); owner >= 0) return select(owner);

  unsigned version = 0;
  const Result alive = cuCtxGetApiVersion(context, &version);
  if (!blames_context(alive.code)) return adopt(context, current_device());
  // It is either a primary context that was reset, or another that was destroyed.
  require(primary_context(current_device()) == context, cudaErrorContextIsDestroyed);
}

CUcontext current_context() {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  require(context != nullptr, cudaErrorDeviceUninitialized);
  return context;
}

int current_device() {
  CUdevice device = 0;
  if (cuCtxGetDevice(&device) == CUDA_SUCCESS) return device;
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  const int owner = owner_of(context);
  return owner >= 0 ? owner : this_thread().device;
}

void forget_contexts() {
  devices = 0;
  for (std::atomic<CUcontext>& primary : primaries) primary = nullptr;
  this_thread().has = Needs::kNothing;
}

Result by_hand::cudaGetDeviceCount(int* count) {
  given(count) = 0;
  start_driver();
  *count = devices;
  return cudaSuccess;
}

Result by_hand::cudaGetDevice(int* device) {
  given(device) = current_device();
  return cudaSuccess;
}

Result by_hand::cudaSetDevice(int device) {
  select(device);
  return cudaSuccess;
}

Result by_hand::cudaInitDevice(int device, unsigned deviceFlags, unsigned flags) {
  require_device(device);
  require((flags & ~cudaInitDeviceFlagsAreValid) == 0);
  if (flags != 0) set_flags(device, deviceFlags);
  primary_context(device);
  return cudaSuccess;
}

// A thread without a context gets the first of these devices that is not prohibited.
Result by_hand::cudaSetValidDevices(int* device_arr, int len) {
  require(len >= 0 && len <= devices && (len == 0 || device_arr != nullptr));
  std::for_each(device_arr, device_arr + len, require_device);
  const int* first = std::find_if(device_arr, device_arr + len, [](int device) {
    int mode = 0;
    check(cuDeviceGetAttribute(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device));
    return mode != CU_COMPUTEMODE_PROHIBITED;
  });
  this_thread().device = first != device_arr + len ? *first : 0;
  return cudaSuccess;
}

Result by_hand::cudaGetDeviceFlags(unsigned* flags) {
  if (cuCtxGetFlags(&given(flags)) != CUDA_SUCCESS) {
    int active = 0;
    check(cuDevicePrimaryCtxGetState(current_device(), flags, &active));
  }
  *flags |= cudaDeviceMapHost;
  return cudaSuccess;
}

Result by_hand::cudaSetDeviceFlags(unsigned flags) {
  set_flags(current_device(), flags);
  return cudaSuccess;
}

// Other threads find out when the driver rejects their next call.
Result by_hand::cudaDeviceReset() {
  Thread& thread = this_thread();
  thread.device = current_device();
  thread.has = Needs::kDriver;
  if (is_active(thread.device)) check(cuDevicePrimaryCtxReset_v2(thread.device));
  thread.last_error = cudaSuccess;
  return cudaSuccess;
}

}  // namespace rgpu::runtime
