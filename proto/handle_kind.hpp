// The kinds of object that have handles. The client names each object; the worker maps the name
// to the driver's own handle.
#pragma once

#include <cstdint>

#include "proto/driver_api.hpp"

namespace rgpu {

enum class Kind : std::uint8_t { kContext, kModule, kFunction, kStream, kEvent };

constexpr Kind kind_of(CUcontext) { return Kind::kContext; }
constexpr Kind kind_of(CUmodule) { return Kind::kModule; }
constexpr Kind kind_of(CUfunction) { return Kind::kFunction; }
constexpr Kind kind_of(CUstream) { return Kind::kStream; }
constexpr Kind kind_of(CUevent) { return Kind::kEvent; }

// Whether other objects end when one of this kind does.
constexpr bool owns_others(Kind kind) { return kind == Kind::kContext || kind == Kind::kModule; }

constexpr CUresult stale_handle_error(Kind kind) {
  return kind == Kind::kContext ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE;
}

using Name = std::uint64_t;

inline Name name_of(const void* handle) { return reinterpret_cast<Name>(handle); }

inline bool is_default_stream(Name name) { return name <= name_of(CU_STREAM_PER_THREAD); }

}  // namespace rgpu
