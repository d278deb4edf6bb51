// Memory that one worker opens from another by an IPC handle. It counts once: for its owner while
// that has it, and from then on for each worker that keeps it alive by having it open.
#pragma once

#include <memory>

#include "proto/api/driver/driver_api.hpp"
#include "server/common/worker_config.hpp"

namespace rgpu::worker::meter {

// For the owner: tells importers, for as long as it lasts, that the memory is counted. May be null.
std::shared_ptr<const void> announce_export(const CUipcMemHandle& handle);

// For an importer, until it closes the memory. Null if no owner counts it, and there is no room.
std::shared_ptr<const void> borrow(Account account, std::uint64_t bytes,
                                   const CUipcMemHandle* handle);

}  // namespace rgpu::worker::meter
