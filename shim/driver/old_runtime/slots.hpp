// The functions in the private tables that need the session. Each enters the shim by itself.
#pragma once

#include <cstdint>

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::shim::old_runtime {

// What messages name as their call: cuGetExportTable.
std::uint16_t origin();

// The handle, without retaining the context.
CUresult give_primary_context(CUcontext* context, CUdevice device);

CUresult load_module(CUmodule* module, const void* image);

// Values that a context keeps for its users, under keys of their choice. Null is the current one.
using Destructor = void (*)(CUcontext context, void* key, void* value);
CUresult put_local_value(CUcontext context, void* key, void* value, Destructor destructor);
CUresult delete_local_value(CUcontext context, void* key);
CUresult get_local_value(void** value, CUcontext context, void* key);

}  // namespace rgpu::shim::old_runtime
