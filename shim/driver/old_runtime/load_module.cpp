// An old runtime loads every module of its program and libraries at its first call: 304 MB for
// cuBLAS 11.1. Most of that is code for other devices, which is left behind.

#include "client/call/entry.hpp"
#include "generated/old_runtime/shim_calls.hpp"
#include "proto/api/driver/image.hpp"
#include "shim/driver/old_runtime/slots.hpp"

namespace rgpu::shim::old_runtime {
namespace {

// The programming guide: a cubin runs on later devices of its major version, and PTX on all later
// devices. The driver takes the newest PTX that fits.
void keep_usable(std::vector<FatbinEntry>& entries, unsigned architecture) {
  unsigned newest_ptx = 0;
  for (const auto& [header, bytes] : entries) {
    if (header.kind == FatbinEntryHeader::kPtx && header.architecture <= architecture) {
      newest_ptx = std::max(newest_ptx, header.architecture);
    }
  }
  std::erase_if(entries, [&](const FatbinEntry& entry) {
    const unsigned own = entry.header.architecture;
    if (entry.header.kind == FatbinEntryHeader::kPtx) return own != newest_ptx;
    return entry.header.kind == FatbinEntryHeader::kElf &&
           (own / 10 != architecture / 10 || own > architecture);
  });
}

// 0 if all must be left to the driver.
unsigned current_architecture() {
  unsigned found = 0;
  enter(origin(), nullptr, [&](Call& call) {
    if (const Context* context = call.context();
        context != nullptr && call.shortcuts().allow(Shortcut::kOther)) {
      const auto& attributes = call.session().device(context->device)->attributes;
      found = attributes.at(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR).value * 10 +
              attributes.at(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR).value;
    }
    return CUDA_SUCCESS;
  });
  return found;
}

// Calls `use` with what the device can use of an image.
template <class Use>
CUresult with_usable_part(const void* image, unsigned architecture, Use use) {
  const auto whole = image_bytes(image);
  if (!whole) return CUDA_ERROR_INVALID_IMAGE;
  if (architecture == 0 || image_kind(whole->data()) != ImageKind::kFatbin) return use(*whole);
  auto header = Reader(*whole).get<FatbinHeader>();
  std::vector<FatbinEntry> entries = fatbin_entries(*whole);
  if (entries.empty()) return use(*whole);
  keep_usable(entries, architecture);
  if (entries.empty()) return CUDA_ERROR_NO_BINARY_FOR_GPU;

  header.header_size = sizeof header;
  header.entries_size = 0;
  for (const FatbinEntry& entry : entries) header.entries_size += entry.bytes.size();
  Buffer trimmed;
  trimmed.put(header);
  for (const FatbinEntry& entry : entries) trimmed.append(entry.bytes);
  return use(trimmed.bytes());
}

// Code built with -rdc=true, as cuFFT is, has cubins that were linked ahead of time. Its wrapper
// also lists the units that went into them, ending with a null, for devices that have no cubin.
const void* const* units_of(const void* image) {
  constexpr std::uint32_t kLinkedVersion = 2;
  constexpr std::size_t kUnitsWord = 2;
  return image_kind(image) == ImageKind::kFatbinWrapper &&
                 static_cast<const std::uint32_t*>(image)[1] == kLinkedVersion
             ? static_cast<const void* const* const*>(image)[kUnitsWord]
             : nullptr;
}

CUresult link_anew(CUmodule* module, const void* const* units, unsigned architecture) {
  CUlinkState linker = nullptr;
  if (const CUresult result = ::cuLinkCreate_v2(0, nullptr, nullptr, &linker)) return result;
  const std::unique_ptr<CUlinkState_st, CUresult (*)(CUlinkState)> owner(linker, ::cuLinkDestroy);
  auto add = [linker](Bytes unit) {
    return ::cuLinkAddData_v2(linker, CU_JIT_INPUT_FATBINARY, const_cast<std::byte*>(unit.data()),
                              unit.size(), nullptr, 0, nullptr, nullptr);
  };
  for (; *units != nullptr; ++units) {
    if (const CUresult result = with_usable_part(*units, architecture, add)) return result;
  }
  void* linked = nullptr;
  std::size_t size = 0;
  if (const CUresult result = ::cuLinkComplete(linker, &linked, &size)) return result;
  return ::cuModuleLoadData(module, linked);
}

// The runtime will now ask for each function by name. After a failure here, each of those waits.
CUresult learn_functions(Call& call, CUmodule handle) {
  Module* module = call.session().find<Module>(handle);
  if (module == nullptr || !call.shortcuts().allow(Shortcut::kOther)) return CUDA_SUCCESS;
  module->is_enumerated = true;
  for (unsigned known = 0, total = 1; known < total;) {
    rgpuBytes list{};
    if (const CUresult result = remote::rgpuListFunctions(call, handle, known, &total, &list)) {
      return result;
    }
    if ((module = call.session().find<Module>(handle)) == nullptr || list.size == 0) break;
    for (Reader items(bytes_at(list.data, list.size)); !items.done(); ++known) {
      const auto function = items.get<HandleId>();
      module->functions.emplace(as_text(items.take_sized()), function);
    }
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult load_module(CUmodule* module, const void* image) {
  if (image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return guard(origin(), [&] {
    const unsigned architecture = current_architecture();
    CUresult result = with_usable_part(
        image, architecture, [&](Bytes part) { return ::cuModuleLoadData(module, part.data()); });
    const void* const* units = result == CUDA_ERROR_NO_BINARY_FOR_GPU ? units_of(image) : nullptr;
    if (units != nullptr) result = link_anew(module, units, architecture);
    if (result == CUDA_SUCCESS) {
      enter(origin(), nullptr, [&](Call& call) { return learn_functions(call, *module); });
    }
    return result;
  });
}

}  // namespace rgpu::shim::old_runtime
