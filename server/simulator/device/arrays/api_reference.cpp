// Texture and surface references. A launch takes them as they are bound at that moment.
#include <algorithm>

#include "server/simulator/device/arrays/arrays.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

template <class Handle>
constexpr bool kIsSurface = std::is_same_v<Handle, CUsurfref>;

Reference& add(const std::shared_ptr<Context>& context) {
  auto& references = arrays().references;
  std::erase_if(references, [](const auto& old) { return old->module && old->program.expired(); });
  Reference& reference = *references.emplace_back(std::make_shared<Reference>());
  reference.context = context;
  reference.binding.sampler.maxAnisotropy = 1;
  return reference;
}

// Runs `body` on a reference that is alive, as is its module.
template <class Handle, class Body>
CUresult with(Handle handle, Body body) {
  return api([&](Call& call) {
    call.context();
    for (const auto& reference : arrays().references) {
      if (reinterpret_cast<Handle>(reference.get()) != handle) continue;
      require(reference->is_surface == kIsSurface<Handle> &&
                  (reference->module == nullptr ||
                   call.driver.modules.at(reference->module)->program == reference->program.lock()),
              CUDA_ERROR_INVALID_HANDLE);
      return body(*reference);
    }
    throw Failure{CUDA_ERROR_INVALID_HANDLE};
  });
}

template <class Body>
CUresult with_sampler(CUtexref handle, Body body) {
  return with(handle, [&](Reference& reference) { body(reference.binding.sampler); });
}

template <class Handle>
CUresult find_in_module(Handle* handle, CUmodule module_handle, const char* name) {
  return api([&](Call& call) {
    require(handle != nullptr && name != nullptr);
    const auto module = call.driver.modules.at(module_handle);
    const auto& declared = module->program->references;
    const auto found = std::find_if(declared.begin(), declared.end(), [&](const auto& entry) {
      return entry.name == name && entry.is_surface == kIsSurface<Handle>;
    });
    require(found != declared.end(), CUDA_ERROR_NOT_FOUND);
    const std::size_t index = found - declared.begin();
    for (const auto& known : arrays().references) {
      if (known->module != module_handle || known->index != index ||
          known->program.lock() != module->program) {
        continue;
      }
      *handle = reinterpret_cast<Handle>(known.get());
      return;
    }
    Reference& reference = add(module->context);
    reference.module = module_handle;
    reference.program = module->program;
    reference.index = index;
    reference.is_surface = kIsSurface<Handle>;
    *handle = reinterpret_cast<Handle>(&reference);
  });
}

void attach(Reference& reference, const CUDA_RESOURCE_DESC& resource, CUarray_format format,
            unsigned channels) {
  make_texture({resource});
  reference.binding.resource = resource;
  reference.format = format;
  reference.channels = channels;
  reference.is_bound = true;
}

void attach_array(Reference& reference, CUarray array, unsigned flags) {
  const CUDA_ARRAY3D_DESCRIPTOR descriptor = arrays().arrays.at(array)->descriptor;
  require(reference.is_surface ? flags == 0 && (descriptor.Flags & CUDA_ARRAY3D_SURFACE_LDST) != 0
                               : flags <= CU_TRSA_OVERRIDE_FORMAT);
  attach(reference, {CU_RESOURCE_TYPE_ARRAY, {.array = {array}}, 0}, descriptor.Format,
         descriptor.NumChannels);
}

const auto& bound_to(const Reference& reference, CUresourcetype type) {
  require(reference.is_bound && reference.binding.resource.resType == type);
  return reference.binding.resource.res;
}

CUfilter_mode checked(CUfilter_mode mode) {
  require(static_cast<unsigned>(mode) <= CU_TR_FILTER_MODE_LINEAR);
  return mode;
}

CUaddress_mode& address_mode(CUDA_TEXTURE_DESC& sampler, int axis) {
  require(axis >= 0 && axis < 3);
  return sampler.addressMode[axis];
}

}  // namespace

CUresult cuModuleGetTexRef(CUtexref* handle, CUmodule module, const char* name) {
  return find_in_module(handle, module, name);
}

CUresult cuModuleGetSurfRef(CUsurfref* handle, CUmodule module, const char* name) {
  return find_in_module(handle, module, name);
}

CUresult cuTexRefCreate(CUtexref* handle) {
  return api([&](Call& call) {
    const auto context = home_of(call.context());
    require(handle != nullptr);
    *handle = reinterpret_cast<CUtexref>(&add(context));
  });
}

CUresult cuTexRefDestroy(CUtexref handle) {
  return with(handle, [](Reference& reference) {
    require(reference.module == nullptr);
    std::erase_if(arrays().references, [gone = &reference](auto& r) { return r.get() == gone; });
  });
}

// Every kernel of a module has all of its references already.
CUresult cuParamSetTexRef(CUfunction function, int unit, CUtexref handle) {
  return with(handle, [&](const Reference& reference) {
    driver().kernels.at(function);
    require(unit == CU_PARAM_TR_DEFAULT && reference.module != nullptr);
  });
}

CUresult cuSurfRefSetArray(CUsurfref handle, CUarray array, unsigned flags) {
  return with(handle, [&](Reference& reference) { attach_array(reference, array, flags); });
}

CUresult cuTexRefSetArray(CUtexref handle, CUarray array, unsigned flags) {
  return with(handle, [&](Reference& reference) { attach_array(reference, array, flags); });
}

CUresult cuTexRefSetMipmappedArray(CUtexref handle, CUmipmappedArray array, unsigned flags) {
  return with(handle, [&](Reference& reference) {
    const CUDA_ARRAY3D_DESCRIPTOR descriptor = arrays().mipmaps.at(array)->descriptor;
    require(flags <= CU_TRSA_OVERRIDE_FORMAT);
    attach(reference, {CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, {.mipmap = {array}}, 0}, descriptor.Format,
           descriptor.NumChannels);
  });
}

// Runtimes unbind with a null address, and bind "to the end" with a size that is too large.
CUresult cuTexRefSetAddress_v2(std::size_t* offset, CUtexref handle, CUdeviceptr address,
                               std::size_t size) {
  return with(handle, [&](Reference& reference) {
    const std::size_t excess = address % kAllocationUnit;
    require(offset != nullptr || excess == 0);
    if (address == 0 || size == 0) {
      reference.is_bound = false;
    } else {
      const auto region = driver().memory.find(address);
      require(region != nullptr);
      const std::size_t bytes =
          excess + std::min<std::size_t>(size, region->address + region->size - address);
      attach(reference,
             {CU_RESOURCE_TYPE_LINEAR,
              {.linear = {address - excess, reference.format, reference.channels, bytes}},
              0},
             reference.format, reference.channels);
    }
    if (offset != nullptr) *offset = excess;
  });
}

CUresult cuTexRefSetAddress2D_v3(CUtexref handle, const CUDA_ARRAY_DESCRIPTOR* rows,
                                 CUdeviceptr address, std::size_t pitch) {
  return with(handle, [&](Reference& reference) {
    require(rows != nullptr);
    attach(
        reference,
        {CU_RESOURCE_TYPE_PITCH2D,
         {.pitch2D = {address, rows->Format, rows->NumChannels, rows->Width, rows->Height, pitch}},
         0},
        rows->Format, rows->NumChannels);
  });
}

// An array or pitched memory keeps the format that it was bound with.
CUresult cuTexRefSetFormat(CUtexref handle, CUarray_format format, int channels) {
  return with(handle, [&](Reference& reference) {
    require(array_format(format, channels).bytes != 0);
    reference.format = format;
    reference.channels = channels;
    if (reference.binding.resource.resType != CU_RESOURCE_TYPE_LINEAR) return;
    reference.binding.resource.res.linear.format = format;
    reference.binding.resource.res.linear.numChannels = channels;
  });
}

CUresult cuTexRefSetAddressMode(CUtexref handle, int axis, CUaddress_mode mode) {
  return with_sampler(handle, [&](auto& sampler) {
    require(static_cast<unsigned>(mode) <= CU_TR_ADDRESS_MODE_BORDER);
    address_mode(sampler, axis) = mode;
  });
}

CUresult cuTexRefSetFilterMode(CUtexref handle, CUfilter_mode mode) {
  return with_sampler(handle, [&](auto& sampler) { sampler.filterMode = checked(mode); });
}

CUresult cuTexRefSetMipmapFilterMode(CUtexref handle, CUfilter_mode mode) {
  return with_sampler(handle, [&](auto& sampler) { sampler.mipmapFilterMode = checked(mode); });
}

CUresult cuTexRefSetMipmapLevelBias(CUtexref handle, float bias) {
  return with_sampler(handle, [&](auto& sampler) { sampler.mipmapLevelBias = bias; });
}

CUresult cuTexRefSetMipmapLevelClamp(CUtexref handle, float lowest, float highest) {
  return with_sampler(handle, [&](auto& sampler) {
    sampler.minMipmapLevelClamp = lowest;
    sampler.maxMipmapLevelClamp = highest;
  });
}

CUresult cuTexRefSetMaxAnisotropy(CUtexref handle, unsigned ratio) {
  return with_sampler(handle, [&](auto& sampler) { sampler.maxAnisotropy = ratio; });
}

CUresult cuTexRefSetBorderColor(CUtexref handle, float* color) {
  return with_sampler(handle,
                      [&](auto& sampler) { std::copy_n(&out(color), 4, sampler.borderColor); });
}

CUresult cuTexRefSetFlags(CUtexref handle, unsigned flags) {
  return with_sampler(handle, [&](auto& sampler) {
    require((flags & ~kSamplerFlags) == 0);
    sampler.flags = flags;
  });
}

CUresult cuSurfRefGetArray(CUarray* array, CUsurfref handle) {
  return with(handle, [&](const Reference& reference) {
    out(array) = bound_to(reference, CU_RESOURCE_TYPE_ARRAY).array.hArray;
  });
}

CUresult cuTexRefGetArray(CUarray* array, CUtexref handle) {
  return with(handle, [&](const Reference& reference) {
    out(array) = bound_to(reference, CU_RESOURCE_TYPE_ARRAY).array.hArray;
  });
}

CUresult cuTexRefGetMipmappedArray(CUmipmappedArray* array, CUtexref handle) {
  return with(handle, [&](const Reference& reference) {
    out(array) = bound_to(reference, CU_RESOURCE_TYPE_MIPMAPPED_ARRAY).mipmap.hMipmappedArray;
  });
}

CUresult cuTexRefGetAddress_v2(CUdeviceptr* address, CUtexref handle) {
  return with(handle, [&](const Reference& reference) {
    out(address) = reference.binding.resource.resType == CU_RESOURCE_TYPE_PITCH2D
                       ? bound_to(reference, CU_RESOURCE_TYPE_PITCH2D).pitch2D.devPtr
                       : bound_to(reference, CU_RESOURCE_TYPE_LINEAR).linear.devPtr;
  });
}

CUresult cuTexRefGetFormat(CUarray_format* format, int* channels, CUtexref handle) {
  return with(handle, [&](const Reference& reference) {
    if (format != nullptr) *format = reference.format;
    if (channels != nullptr) *channels = static_cast<int>(reference.channels);
  });
}

CUresult cuTexRefGetAddressMode(CUaddress_mode* mode, CUtexref handle, int axis) {
  return with_sampler(handle, [&](auto& sampler) { out(mode) = address_mode(sampler, axis); });
}

CUresult cuTexRefGetFilterMode(CUfilter_mode* mode, CUtexref handle) {
  return with_sampler(handle, [&](auto& sampler) { out(mode) = sampler.filterMode; });
}

CUresult cuTexRefGetMipmapFilterMode(CUfilter_mode* mode, CUtexref handle) {
  return with_sampler(handle, [&](auto& sampler) { out(mode) = sampler.mipmapFilterMode; });
}

CUresult cuTexRefGetMipmapLevelBias(float* bias, CUtexref handle) {
  return with_sampler(handle, [&](auto& sampler) { out(bias) = sampler.mipmapLevelBias; });
}

CUresult cuTexRefGetMipmapLevelClamp(float* lowest, float* highest, CUtexref handle) {
  return with_sampler(handle, [&](auto& sampler) {
    require(lowest != nullptr && highest != nullptr);
    *lowest = sampler.minMipmapLevelClamp;
    *highest = sampler.maxMipmapLevelClamp;
  });
}

CUresult cuTexRefGetMaxAnisotropy(int* ratio, CUtexref handle) {
  return with_sampler(handle,
                      [&](auto& sampler) { out(ratio) = static_cast<int>(sampler.maxAnisotropy); });
}

CUresult cuTexRefGetBorderColor(float* color, CUtexref handle) {
  return with_sampler(handle,
                      [&](auto& sampler) { std::copy_n(sampler.borderColor, 4, &out(color)); });
}

CUresult cuTexRefGetFlags(unsigned* flags, CUtexref handle) {
  return with_sampler(handle, [&](auto& sampler) { out(flags) = sampler.flags; });
}
