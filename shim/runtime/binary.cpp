#include "shim/runtime/binary.hpp"

#include <atomic>
#include <cstdlib>
#include <memory>
#include <new>

#include "proto/api/driver/image.hpp"
#include "shim/runtime/contexts.hpp"

namespace rgpu::runtime {
namespace {

// __fatBinC_Wrapper_t of fatbinary_section.h.
struct Wrapper {
  static constexpr int kMagic = 0x466243B1;
  static constexpr int kLinked = 2;

  int magic;
  int version;
  const void* fatbin;
  void* const* parts;  // if linked: the relocatable fatbins that went into it, ending in null
};

std::atomic<bool> exiting;

CUresult load(CUlibrary* library, const void* image) {
  return cuLibraryLoadData(library, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
}

std::span<const std::byte> bytes_of(const void* fatbin) {
  const auto bytes = image_bytes(fatbin);
  if (!bytes) fail(cudaErrorInvalidKernelImage);
  return *bytes;
}

// Whether a fatbin has PTX, or code of the current device's major architecture.
bool suits_device(const void* fatbin) {
  int major = 0;
  check(
      cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, current_device()));
  for (const auto& [header, bytes] : fatbin_entries(bytes_of(fatbin))) {
    if (header.kind != FatbinEntryHeader::kElf ||
        static_cast<int>(header.architecture / 10) == major)
      return true;
  }
  return false;
}

CUresult link_and_load(CUlibrary* library, void* const* parts) {
  CUlinkState state = nullptr;
  check(cuLinkCreate_v2(0, nullptr, nullptr, &state));
  const std::unique_ptr<CUlinkState_st, decltype(&cuLinkDestroy)> owner(state, cuLinkDestroy);
  for (; *parts != nullptr; ++parts) {
    check(cuLinkAddData_v2(state, CU_JIT_INPUT_FATBINARY, *parts, bytes_of(*parts).size(), nullptr,
                           0, nullptr, nullptr));
  }
  void* image = nullptr;
  std::size_t size = 0;
  check(cuLinkComplete(state, &image, &size));
  return load(library, image);
}

// nvcc links relocatable code only for real architectures. For any other device the parts' PTX is
// linked here.
CUlibrary load(const Wrapper& wrapper) {
  require(wrapper.magic == Wrapper::kMagic && wrapper.fatbin != nullptr,
          cudaErrorInvalidKernelImage);
  const bool has_parts = wrapper.version == Wrapper::kLinked && wrapper.parts != nullptr;
  CUlibrary library = nullptr;
  CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (!has_parts || suits_device(wrapper.fatbin)) result = load(&library, wrapper.fatbin);
  if (has_parts && result == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    result = link_and_load(&library, wrapper.parts);
  }
  check(result);
  return library;
}

}  // namespace

CUlibrary Binary::library() {
  const std::lock_guard lock(mutex_);
  if (library_ != nullptr) return library_;
  std::unique_ptr<CUlib_st, decltype(&cuLibraryUnload)> loaded(
      load(given(static_cast<const Wrapper*>(wrapper_))), cuLibraryUnload);
  for (const Managed& variable : managed) {
    CUdeviceptr address = 0;
    check(cuLibraryGetManaged(&address, nullptr, loaded.get(), variable.name));
    *variable.pointer = pointer_to(address);
  }
  // Exit handlers run last first, so this one precedes the one that unregisters this binary.
  std::atexit([] { exiting = true; });
  library_ = loaded.release();
  return library_;
}

void Binary::unload() {
  const std::lock_guard lock(mutex_);
  if (library_ != nullptr) cuLibraryUnload(library_);
  library_ = nullptr;
}

// A thread that the child does not have may have held the mutex.
void Binary::forget() {
  new (&mutex_) std::mutex;
  library_ = nullptr;
}

bool is_exiting() { return exiting; }

}  // namespace rgpu::runtime
