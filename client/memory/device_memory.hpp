// The client's record of device addresses.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

// Keeps this process's own mappings off the addresses. If it cannot, says why and returns false.
bool claim_addresses(Call& call, CUdeviceptr address, std::size_t size);

// The same, and from then on the range is known.
bool record_range(Call& call, const Range& range);

// Makes managed memory usable by the host, and records it.
CUresult record_managed(Call& call, Range range);

// For a variable of a module or a library, which may be managed.
CUresult record_variable(Call& call, CUdeviceptr address, std::size_t size, HandleId context,
                         HandleId owner);

}  // namespace rgpu::client
