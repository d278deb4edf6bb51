// Counts every allocation that a client's call makes, and refuses those that its share has no room
// for. It changes only the worker's own table of the driver's functions: NVIDIA's libraries call
// the driver directly, and rgpud learns of their memory from NVML.
#pragma once

#include <functional>
#include <memory>

#include "server/worker/driver.hpp"
#include "server/worker/share/share.hpp"

namespace rgpu::worker {

// Once in a process.
std::unique_ptr<const Driver> metered(const Driver& driver);

// What the parts of the meter have in common.
namespace meter {

const Driver& real();

// Null if the driver has no such device.
const WorkerConfig::Device* device_at(CUdevice ordinal);

// Where the calling thread allocates. Memory of a primary or a green context has a null `made`.
struct Site {
  bool operator==(const Site&) const = default;

  const WorkerConfig::Device* device = nullptr;  // null without a context
  CUcontext made = nullptr;
};
Site current_site();

Account account_at(const CUmemLocation& location, bool is_managed);

// Sets the charge. Before it gives up, the driver is made to give back what it keeps in reserve.
bool make_room(Charge& charge, std::uint64_t bytes);

// Each puts its own functions into the table.
void count_blocks(Driver& table);
void count_pools(Driver& table);
void count_physical_memory(Driver& table);
void count_graphs(Driver& table);
void use_ipc_tickets(Driver& table);

// A context is gone, and its memory with it.
void forget_blocks(const Site& site);

// Keeps `held` for as long as the array is there.
void hold_with_array(const void* array, std::shared_ptr<const Charge> held);

// Counts memory that another process has allocated. False if there is no room.
bool count_borrowed(CUdeviceptr address, const CUipcMemHandle* handle = nullptr);

// What cuMemFree and cuMemFreeAsync do for a pool: `free` makes the call.
CUresult free_in_pool(CUdeviceptr address, const std::function<CUresult()>& free);

// The charges follow what the driver holds; with `trim`, after it has given back what it can. They
// do nothing while another thread is busy with the same.
void settle_pools(bool trim);
void trim_graphs();

// An allocation's charge, for whatever else keeps its memory alive.
std::shared_ptr<const Charge> charge_of(CUmemGenericAllocationHandle handle);

// For a handle that was imported. If there is no room, it is released.
CUresult count_imported(CUmemGenericAllocationHandle handle, std::uint64_t bytes);

}  // namespace meter
}  // namespace rgpu::worker
