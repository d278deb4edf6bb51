// How far cuInit has got in this process, for the answers that are given without a session.
#pragma once

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::shim {

// Takes cuInit's result, and returns it.
CUresult note_init(CUresult result);

bool init_has_failed();

}  // namespace rgpu::shim
