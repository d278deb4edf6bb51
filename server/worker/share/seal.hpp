// Handles that pass between processes are enciphered with the tenant's key. In another tenant's
// worker one comes out as noise, which the driver refuses. They have no room for a check of ours.
#pragma once

#include <span>

namespace rgpu::worker {

// 32 or 64 bytes. Without tokens they stay as they are.
void seal(std::span<std::byte> handle);
void unseal(std::span<std::byte> handle);

template <class Handle>
Handle sealed(Handle handle) {
  seal(std::as_writable_bytes(std::span(&handle, 1)));
  return handle;
}

template <class Handle>
Handle unsealed(Handle handle) {
  unseal(std::as_writable_bytes(std::span(&handle, 1)));
  return handle;
}

}  // namespace rgpu::worker
