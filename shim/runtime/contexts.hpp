// The runtime's view of contexts: it works in the thread's current one, and where there is none,
// in the primary context of the thread's device.
#pragma once

#include "shim/runtime/entry.hpp"

namespace rgpu::runtime {

// Initialises the driver, and checks that it is new enough for this runtime.
void start_driver();

int device_count();
void require_device(int device);

// Retained for good, and active.
CUcontext primary_context(int device);

inline bool blames_context(cudaError_t error) {
  return error == cudaErrorDeviceUninitialized || error == cudaErrorContextIsDestroyed;
}

// Leaves the thread with a live current context.
void ensure_context();

// Fails as the driver would if there is none, so that the call is made again with one.
CUcontext current_context();

// Creates no context.
int current_device();

// In the child of a fork, where nothing that the driver gave the parent holds.
void forget_contexts();

}  // namespace rgpu::runtime
