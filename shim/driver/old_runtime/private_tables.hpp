// The part of cuGetExportTable that NVIDIA's own code calls.
#pragma once

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::shim::old_runtime {

CUresult find_table(const void** table_out, const CUuuid* uuid);

}  // namespace rgpu::shim::old_runtime
