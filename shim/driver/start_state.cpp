#include "shim/driver/start_state.hpp"

#include <unistd.h>

#include <atomic>

#include "proto/api/driver/exports/refuse.hpp"

namespace rgpu {
namespace {

std::atomic<pid_t> started_in;  // a forked child has not started
std::atomic<bool> has_failed;

}  // namespace

CUresult shim::note_init(CUresult result) {
  if (result == CUDA_SUCCESS) started_in = getpid();
  if (result != CUDA_ERROR_INVALID_VALUE) has_failed = result != CUDA_SUCCESS;
  return result;
}

bool shim::init_has_failed() { return has_failed; }

bool has_started() noexcept { return started_in == getpid(); }

}  // namespace rgpu
