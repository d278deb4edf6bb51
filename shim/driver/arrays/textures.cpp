// Texture and surface objects and references.

#include <array>
#include <map>
#include <set>

#include "client/memory/coherence.hpp"
#include "generated/arrays/shim_calls.hpp"
#include "proto/api/driver/resource.hpp"

namespace rgpu::shim {
namespace {

enum ObjectKind { kTexture, kSurface };
enum Setting {
  kAddressMode,
  kFilter = kAddressMode + 3,
  kMipmapFilter,
  kBias,
  kClamp,
  kAnisotropy,
  kFlags
};

struct Textures : Part {
  void forget(HandleId context) override { contexts.erase(context); }

  struct OfContext {
    std::set<std::pair<ObjectKind, std::uint64_t>> objects;
    std::map<std::pair<CUtexref, int>, std::uint64_t> settings;  // the last that was accepted
  };
  std::map<HandleId, OfContext> contexts;
};

Textures::OfContext& known(const Call& call) {
  return call.session().parts.get<Textures>().contexts[call.context_id()];
}

template <class Create>
CUresult create(Call& call, ObjectKind kind, const unsigned long long* object,
                const CUDA_RESOURCE_DESC* resource, Create send) {
  if (resource == nullptr) return send(nullptr);
  const rgpuResource wire = to_wire(*resource);
  if (wire.type >= CU_RESOURCE_TYPE_LINEAR) {
    if (const CUresult result = reach(call, wire.place, nullptr)) return result;
  }
  if (const CUresult result = send(&wire)) return result;
  known(call).objects.emplace(kind, *object);
  return CUDA_SUCCESS;
}

// Says whether it was known.
bool forget_object(Call& call, ObjectKind kind, std::uint64_t object) {
  return known(call).objects.erase({kind, object}) != 0;
}

template <class Get>
CUresult get_resource(Call& call, CUDA_RESOURCE_DESC* resource, std::uint64_t object, Get get) {
  rgpuResource wire{};
  if (const CUresult result = get(call, resource != nullptr ? &wire : nullptr, object, {}))
    return result;
  return answer(resource, from_wire(wire));
}

// Runtimes and PyCUDA repeat a reference's settings at each binding or launch. Only these calls
// change them, so one that repeats the last needs no server.
template <class Send>
CUresult set(Call& call, CUtexref reference, int setting, std::uint64_t value, Send send) {
  const Object* object = call.session().handles.find(id_of(reference), Kind::kTextureReference);
  if (object == nullptr) return send();
  const HandleId context = object->context;
  auto settings = [&]() -> auto& {
    return call.session().parts.get<Textures>().contexts[context].settings;
  };
  const auto last = settings().find({reference, setting});
  if (last != settings().end() && last->second == value &&
      call.shortcuts().allow(Shortcut::kOther) && context == call.context_id())
    return CUDA_SUCCESS;
  const CUresult result = send();
  if (result == CUDA_SUCCESS) settings()[{reference, setting}] = value;
  return result;
}

std::uint64_t bits_of(float first, float second = 0) {
  return std::bit_cast<std::uint64_t>(std::array{first, second});
}

}  // namespace

CUresult by_hand::cuTexObjectCreate(Call& call, CUtexObject* pTexObject,
                                    const CUDA_RESOURCE_DESC* pResDesc,
                                    const CUDA_TEXTURE_DESC* pTexDesc,
                                    const CUDA_RESOURCE_VIEW_DESC* pResViewDesc) {
  return create(call, kTexture, pTexObject, pResDesc, [&](const rgpuResource* resource) {
    return remote::rgpuTexObjectCreate(call, pTexObject, resource, pTexDesc, pResViewDesc);
  });
}

CUresult by_hand::cuTexObjectDestroy(Call& call, CUtexObject texObject) {
  return remote::cuTexObjectDestroy(call, texObject,
                                    wait_if(!forget_object(call, kTexture, texObject)));
}

CUresult by_hand::cuTexObjectGetResourceDesc(Call& call, CUDA_RESOURCE_DESC* pResDesc,
                                             CUtexObject texObject) {
  return get_resource(call, pResDesc, texObject, remote::rgpuTexObjectGetResource);
}

CUresult by_hand::cuSurfObjectCreate(Call& call, CUsurfObject* pSurfObject,
                                     const CUDA_RESOURCE_DESC* pResDesc) {
  return create(call, kSurface, pSurfObject, pResDesc, [&](const rgpuResource* resource) {
    return remote::rgpuSurfObjectCreate(call, pSurfObject, resource);
  });
}

CUresult by_hand::cuSurfObjectDestroy(Call& call, CUsurfObject surfObject) {
  return remote::cuSurfObjectDestroy(call, surfObject,
                                     wait_if(!forget_object(call, kSurface, surfObject)));
}

CUresult by_hand::cuSurfObjectGetResourceDesc(Call& call, CUDA_RESOURCE_DESC* pResDesc,
                                              CUsurfObject surfObject) {
  return get_resource(call, pResDesc, surfObject, remote::rgpuSurfObjectGetResource);
}

CUresult by_hand::cuTexRefSetAddressMode(Call& call, CUtexref hTexRef, int dim, CUaddress_mode am) {
  auto send = [&] { return remote::cuTexRefSetAddressMode(call, hTexRef, dim, am); };
  return dim >= 0 && dim < 3 ? set(call, hTexRef, kAddressMode + dim, am, send) : send();
}

CUresult by_hand::cuTexRefSetFilterMode(Call& call, CUtexref hTexRef, CUfilter_mode fm) {
  return set(call, hTexRef, kFilter, fm,
             [&] { return remote::cuTexRefSetFilterMode(call, hTexRef, fm); });
}

CUresult by_hand::cuTexRefSetMipmapFilterMode(Call& call, CUtexref hTexRef, CUfilter_mode fm) {
  return set(call, hTexRef, kMipmapFilter, fm,
             [&] { return remote::cuTexRefSetMipmapFilterMode(call, hTexRef, fm); });
}

CUresult by_hand::cuTexRefSetMipmapLevelBias(Call& call, CUtexref hTexRef, float bias) {
  return set(call, hTexRef, kBias, bits_of(bias),
             [&] { return remote::cuTexRefSetMipmapLevelBias(call, hTexRef, bias); });
}

CUresult by_hand::cuTexRefSetMipmapLevelClamp(Call& call, CUtexref hTexRef,
                                              float minMipmapLevelClamp,
                                              float maxMipmapLevelClamp) {
  return set(call, hTexRef, kClamp, bits_of(minMipmapLevelClamp, maxMipmapLevelClamp), [&] {
    return remote::cuTexRefSetMipmapLevelClamp(call, hTexRef, minMipmapLevelClamp,
                                               maxMipmapLevelClamp);
  });
}

CUresult by_hand::cuTexRefSetMaxAnisotropy(Call& call, CUtexref hTexRef, unsigned int maxAniso) {
  return set(call, hTexRef, kAnisotropy, maxAniso,
             [&] { return remote::cuTexRefSetMaxAnisotropy(call, hTexRef, maxAniso); });
}

CUresult by_hand::cuTexRefSetFlags(Call& call, CUtexref hTexRef, unsigned int Flags) {
  return set(call, hTexRef, kFlags, Flags,
             [&] { return remote::cuTexRefSetFlags(call, hTexRef, Flags); });
}

CUresult by_hand::cuTexRefSetBorderColor(Call& call, CUtexref hTexRef, float* pBorderColor) {
  return remote::rgpuTexRefSetBorderColor(call, hTexRef,
                                          reinterpret_cast<const rgpuColor*>(pBorderColor));
}

CUresult by_hand::cuTexRefGetBorderColor(Call& call, float* pBorderColor, CUtexref hTexRef) {
  return remote::rgpuTexRefGetBorderColor(call, reinterpret_cast<rgpuColor*>(pBorderColor),
                                          hTexRef);
}

}  // namespace rgpu::shim
