// What the driver API cannot ask for: transfers that end in the worker's pinned memory.
#pragma once

#include <span>

namespace rgpu::net_perf {

// Each waits until it is done.
void round_trip();
void upload_to_host(std::span<std::byte> pinned);
void download_from_host(std::span<std::byte> pinned);

const char* transport_name();
bool is_encrypted();

}  // namespace rgpu::net_perf
