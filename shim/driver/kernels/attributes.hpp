// Attributes of launches, streams and kernel nodes, which share one type.
#pragma once

#include "client/call/call.hpp"
#include "proto/api/driver/tables/kernels.h"

namespace rgpu::shim {

CUresult encode_attribute(Call& call, CUlaunchAttributeID id, const CUlaunchAttributeValue* value,
                          rgpuLaunchAttribute& encoded);

// Leaves out those that are to be ignored.
CUresult encode_attributes(Call& call, const CUlaunchConfig& config,
                           std::vector<rgpuLaunchAttribute>& encoded);

// `ask` is given the attribute, and fills in its value.
CUresult get_attribute(CUlaunchAttributeID id, CUlaunchAttributeValue* value,
                       const std::function<CUresult(rgpuLaunchAttribute*)>& ask);

inline rgpuLaunchShape shape_of(const CUlaunchConfig& config) {
  return {{config.gridDimX, config.gridDimY, config.gridDimZ},
          {config.blockDimX, config.blockDimY, config.blockDimZ},
          config.sharedMemBytes};
}

}  // namespace rgpu::shim
