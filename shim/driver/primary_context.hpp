// A device's primary context has one handle for the life of the process.
#pragma once

#include "shim/driver/session.hpp"

namespace rgpu::shim {

// Makes the handle if need be, for a context that is not active yet. The device must exist.
Name primary_context(Session& session, CUdevice ordinal);

}  // namespace rgpu::shim
