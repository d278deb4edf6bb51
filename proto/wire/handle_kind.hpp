// The kinds of object that have handles. Each has a handle id on the wire, which the worker maps to
// the driver's own handle.
#pragma once

#include <cstdint>
#include <type_traits>

#include "proto/api/driver/driver_api.hpp"

// X(kind, handle, whether it ends with the context that it was made in, the error if it is stale).
// The generator reads this list. The driver's own kinds come before kLibraryObject.
#define RGPU_HANDLE_KINDS(X)                                                    \
  X(kContext, CUcontext, false, CUDA_ERROR_INVALID_CONTEXT)                     \
  X(kModule, CUmodule, true, CUDA_ERROR_INVALID_HANDLE)                         \
  X(kFunction, CUfunction, true, CUDA_ERROR_INVALID_HANDLE)                     \
  X(kStream, CUstream, true, CUDA_ERROR_INVALID_HANDLE)                         \
  X(kEvent, CUevent, true, CUDA_ERROR_INVALID_HANDLE)                           \
  X(kLibrary, CUlibrary, false, CUDA_ERROR_INVALID_HANDLE)                      \
  X(kKernel, CUkernel, false, CUDA_ERROR_INVALID_HANDLE)                        \
  X(kLinkState, CUlinkState, false, CUDA_ERROR_INVALID_HANDLE)                  \
  X(kGraph, CUgraph, false, CUDA_ERROR_INVALID_VALUE)                           \
  X(kGraphNode, CUgraphNode, false, CUDA_ERROR_INVALID_VALUE)                   \
  X(kGraphExec, CUgraphExec, false, CUDA_ERROR_INVALID_VALUE)                   \
  X(kUserObject, CUuserObject, false, CUDA_ERROR_INVALID_VALUE)                 \
  X(kArray, CUarray, true, CUDA_ERROR_INVALID_HANDLE)                           \
  X(kMipmappedArray, CUmipmappedArray, true, CUDA_ERROR_INVALID_HANDLE)         \
  X(kTextureReference, CUtexref, true, CUDA_ERROR_INVALID_HANDLE)               \
  X(kSurfaceReference, CUsurfref, true, CUDA_ERROR_INVALID_HANDLE)              \
  X(kPool, CUmemoryPool, false, CUDA_ERROR_INVALID_VALUE)                       \
  X(kAllocation, CUmemGenericAllocationHandle, false, CUDA_ERROR_INVALID_VALUE) \
  X(kGreenContext, CUgreenCtx, false, CUDA_ERROR_INVALID_CONTEXT)               \
  X(kResourceDescriptor, CUdevResourceDesc, false, CUDA_ERROR_INVALID_VALUE)    \
  X(kNotification, CUasyncCallbackHandle, false, CUDA_ERROR_INVALID_HANDLE)     \
  X(kLogCallback, CUlogsCallbackHandle, false, CUDA_ERROR_INVALID_VALUE)        \
  X(kLibraryObject, rgpuLibraryObject, false, CUDA_ERROR_INVALID_VALUE)         \
  X(kTensorRtObject, rgpuTensorRtObject, false, CUDA_ERROR_INVALID_VALUE)

namespace rgpu {

#define RGPU_KIND(kind, Handle, in_context, stale) kind,
enum class Kind : std::uint8_t { RGPU_HANDLE_KINDS(RGPU_KIND) };
#undef RGPU_KIND

#define RGPU_KIND(kind, Handle, in_context, stale) \
  constexpr Kind kind_of(Handle) { return Kind::kind; }
RGPU_HANDLE_KINDS(RGPU_KIND)
#undef RGPU_KIND

struct KindFacts {
  bool in_context;
  CUresult stale_error;
};

#define RGPU_KIND(kind, Handle, in_context, stale) {in_context, stale},
inline constexpr KindFacts kKindFacts[] = {RGPU_HANDLE_KINDS(RGPU_KIND)};
#undef RGPU_KIND

constexpr const KindFacts& facts_of(Kind kind) { return kKindFacts[static_cast<int>(kind)]; }

using HandleId = std::uint64_t;

inline HandleId id_of(const void* handle) { return reinterpret_cast<HandleId>(handle); }
inline HandleId id_of(CUmemGenericAllocationHandle handle) { return handle; }
inline std::uint64_t address_of(const void* pointer) { return id_of(pointer); }

// Not std::bit_cast: Clang 14's analyser crashes when a pointer made that way is compared.
template <class Handle>
Handle as_handle(HandleId id) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(id);
  } else {
    return id;
  }
}

inline bool is_default_stream(HandleId id) { return id <= id_of(CU_STREAM_PER_THREAD); }

}  // namespace rgpu
