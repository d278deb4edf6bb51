// Initialisation, and the words for errors.

#include "shim/nvml/session.hpp"

using namespace rgpu::nvml;

extern "C" {

int nvmlInit() { return initialise(); }
int nvmlInit_v2() { return initialise(); }

// The three flags say how to attach local GPUs, and a lease always has a device.
int nvmlInitWithFlags(unsigned flags) { return flags < 8 ? initialise() : kInvalidArgument; }

int nvmlShutdown() {
  return enter([](Session& session) { session.shut_down(); });
}

const char* nvmlErrorString(int result) {
  static constexpr std::array kWords{
      "Success",
      "Uninitialized",
      "Invalid Argument",
      "Not Supported",
      "Insufficient Permissions",
      "Already Initialized",
      "Not Found",
      "Insufficient Size",
      "Insufficient External Power",
      "Driver Not Loaded",
      "Timeout",
      "Interrupt Request Issue",
      "NVML Shared Library Not Found",
      "Function Not Found",
      "Corrupted infoROM",
      "GPU is lost",
      "GPU requires restart",
      "The operating system has blocked the request",
      "Driver/library version mismatch",
      "In use by another client",
      "Insufficient Memory",
      "No data",
      "The vGPU operation is not available with ECC enabled",
      "Insufficient Resources",
      "The requested frequency is not supported",
      "Argument version mismatch",
      "Deprecated",
      "Not Ready",
      "GPU Not Found",
      "Invalid State",
      "Reset type is not supported",
  };
  return static_cast<unsigned>(result) < kWords.size() ? kWords[result] : "Unknown Error";
}
}
