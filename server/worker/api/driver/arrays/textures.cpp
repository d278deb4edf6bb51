// Texture and surface objects, the border colours of references, and tensor maps.

#include <mutex>
#include <set>

#include "generated/arrays/worker_calls.hpp"
#include "proto/api/driver/resource.hpp"

namespace rgpu::worker {
namespace {

// The driver is given only values that it has handed out. Each context has values of its own.
template <bool kSurfaces>
class Objects : public Part {
 public:
  static Objects& of(const Request& request) { return request.worker().parts.get<Objects>(); }

  void add(std::uint64_t value, HandleId context) {
    const std::lock_guard lock(mutex_);
    values_.emplace(value, context);
  }

  void require(std::uint64_t value, HandleId context) {
    const std::lock_guard lock(mutex_);
    find(value, context);
  }

  // It is forgotten first, as another lane may be given the value as soon as the driver has it
  // back.
  template <class Destroy>
  CUresult destroy(std::uint64_t value, HandleId context, Destroy destroy_in_driver) {
    if (value == 0) return destroy_in_driver(value);
    std::unique_lock lock(mutex_);
    const HandleId owner = values_.extract(find(value, context)).value().second;
    lock.unlock();
    const CUresult result = destroy_in_driver(value);
    if (result != CUDA_SUCCESS) add(value, owner);
    return result;
  }

  void forget(HandleId context) override {
    const std::lock_guard lock(mutex_);
    std::erase_if(values_, [context](const auto& entry) { return entry.second == context; });
  }

 private:
  // A green context shares its primary's objects, so one of another context is left to the driver.
  auto find(std::uint64_t value, HandleId context) const {
    auto found = values_.find({value, context});
    if (found == values_.end()) found = values_.lower_bound({value, 0});
    if (found == values_.end() || found->first != value) throw Rejection{CUDA_ERROR_INVALID_VALUE};
    return found;
  }

  std::mutex mutex_;
  std::set<std::pair<std::uint64_t, HandleId>> values_;
};
using Textures = Objects<false>;
using Surfaces = Objects<true>;

CUDA_RESOURCE_DESC decode(Request& request, const rgpuResource* given) {
  if (given == nullptr || given->type > CU_RESOURCE_TYPE_PITCH2D)
    throw Rejection{CUDA_ERROR_INVALID_VALUE};
  rgpuResource wire = *given;
  if (wire.type == CU_RESOURCE_TYPE_ARRAY) wire.place = id_of(request.find<CUarray>(wire.place));
  if (wire.type == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
    wire.place = id_of(request.find<CUmipmappedArray>(wire.place));
  return from_wire(wire);
}

// An array that was destroyed comes back as null.
template <class Get>
CUresult get_resource(Request& request, rgpuResource* wire, std::uint64_t object, Get get) {
  CUDA_RESOURCE_DESC resource{};
  check(get(wire != nullptr ? &resource : nullptr, object));
  required(wire) = to_wire(resource);
  if (wire->type > CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) return CUDA_SUCCESS;
  wire->place = request.worker().handles.known_id(
      wire->type == CU_RESOURCE_TYPE_ARRAY ? Kind::kArray : Kind::kMipmappedArray,
      as_handle<void*>(wire->place));
  return CUDA_SUCCESS;
}

CUresult encode(const Driver& driver, CUtensorMap* map, const rgpuTensor& t) {
  const auto type = static_cast<CUtensorMapDataType>(t.type);
  const auto interleave = static_cast<CUtensorMapInterleave>(t.interleave);
  const auto swizzle = static_cast<CUtensorMapSwizzle>(t.swizzle);
  const auto promotion = static_cast<CUtensorMapL2promotion>(t.promotion);
  const auto fill = static_cast<CUtensorMapFloatOOBfill>(t.fill);
  void* address = as_handle<void*>(t.address);
  if (t.rank > std::size(t.sizes)) return CUDA_ERROR_INVALID_VALUE;
  switch (t.kind) {
    case RGPU_TENSOR_TILED:
      return driver.cuTensorMapEncodeTiled(map, type, t.rank, address, t.sizes, t.strides, t.box,
                                           t.steps, interleave, swizzle, promotion, fill);
    case RGPU_TENSOR_IM2COL:
      return driver.cuTensorMapEncodeIm2col(map, type, t.rank, address, t.sizes, t.strides,
                                            t.lower_corner, t.upper_corner, t.channels, t.pixels,
                                            t.steps, interleave, swizzle, promotion, fill);
    case RGPU_TENSOR_IM2COL_WIDE:
      return driver.cuTensorMapEncodeIm2colWide(
          map, type, t.rank, address, t.sizes, t.strides, t.lower_corner[0], t.upper_corner[0],
          t.channels, t.pixels, t.steps, interleave, static_cast<CUtensorMapIm2ColWideMode>(t.mode),
          swizzle, promotion, fill);
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

}  // namespace

CUresult by_hand::rgpuTexObjectCreate(Request& request, CUtexObject* object,
                                      const rgpuResource* resource,
                                      const CUDA_TEXTURE_DESC* sampler,
                                      const CUDA_RESOURCE_VIEW_DESC* view) {
  const CUDA_RESOURCE_DESC decoded = decode(request, resource);
  check(request.driver().cuTexObjectCreate(object, &decoded, sampler, view));
  Textures::of(request).add(required(object), request.header().context);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuTexObjectDestroy(Request& request, CUtexObject texObject) {
  return Textures::of(request).destroy(texObject, request.header().context,
                                       request.driver().cuTexObjectDestroy);
}

CUresult by_hand::rgpuTexObjectGetResource(Request& request, rgpuResource* resource,
                                           CUtexObject object) {
  Textures::of(request).require(object, request.header().context);
  return get_resource(request, resource, object, request.driver().cuTexObjectGetResourceDesc);
}

CUresult by_hand::cuTexObjectGetTextureDesc(Request& request, CUDA_TEXTURE_DESC* pTexDesc,
                                            CUtexObject texObject) {
  Textures::of(request).require(texObject, request.header().context);
  return request.driver().cuTexObjectGetTextureDesc(pTexDesc, texObject);
}

CUresult by_hand::cuTexObjectGetResourceViewDesc(Request& request,
                                                 CUDA_RESOURCE_VIEW_DESC* pResViewDesc,
                                                 CUtexObject texObject) {
  Textures::of(request).require(texObject, request.header().context);
  return request.driver().cuTexObjectGetResourceViewDesc(pResViewDesc, texObject);
}

CUresult by_hand::rgpuSurfObjectCreate(Request& request, CUsurfObject* object,
                                       const rgpuResource* resource) {
  const CUDA_RESOURCE_DESC decoded = decode(request, resource);
  check(request.driver().cuSurfObjectCreate(object, &decoded));
  Surfaces::of(request).add(required(object), request.header().context);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuSurfObjectDestroy(Request& request, CUsurfObject surfObject) {
  return Surfaces::of(request).destroy(surfObject, request.header().context,
                                       request.driver().cuSurfObjectDestroy);
}

CUresult by_hand::rgpuSurfObjectGetResource(Request& request, rgpuResource* resource,
                                            CUsurfObject object) {
  Surfaces::of(request).require(object, request.header().context);
  return get_resource(request, resource, object, request.driver().cuSurfObjectGetResourceDesc);
}

// The driver only reads the colour.
CUresult by_hand::rgpuTexRefSetBorderColor(Request& request, CUtexref reference,
                                           const rgpuColor* color) {
  return request.driver().cuTexRefSetBorderColor(
      reference, color != nullptr ? const_cast<float*>(color->channels) : nullptr);
}

CUresult by_hand::rgpuTexRefGetBorderColor(Request& request, rgpuColor* color, CUtexref reference) {
  return request.driver().cuTexRefGetBorderColor(color != nullptr ? color->channels : nullptr,
                                                 reference);
}

CUresult by_hand::rgpuTensorMapEncode(Request& request, rgpuTensorMap* map, rgpuTensor tensor) {
  CUtensorMap aligned{};
  check(encode(request.driver(), &aligned, tensor));
  required(map) = std::bit_cast<rgpuTensorMap>(aligned);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuTensorMapReplaceAddress(Request& request, rgpuTensorMap* map,
                                              CUdeviceptr address) {
  auto aligned = std::bit_cast<CUtensorMap>(required(map));
  check(request.driver().cuTensorMapReplaceAddress(&aligned, as_handle<void*>(address)));
  *map = std::bit_cast<rgpuTensorMap>(aligned);
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
