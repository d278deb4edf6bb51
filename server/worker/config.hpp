// A worker's orders, and the first thing that it does: it becomes its tenant's.
#pragma once

#include <optional>

#include "server/common/worker_config.hpp"

namespace rgpu::worker {

// Must come while the process has one thread. Throws std::runtime_error.
void take_config(const std::string& driver_path);

const WorkerConfig& config();

// These throw std::runtime_error.
void become_tenant(const std::string& driver_path, std::uint32_t user);
void give_up_privileges();

// For the socket with this descriptor. Empty if the link is not encrypted.
std::optional<Secret> tls_key(WorkerDescriptor descriptor);

}  // namespace rgpu::worker
