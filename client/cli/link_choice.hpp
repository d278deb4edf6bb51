// Chooses the link once, before the command starts, so that its processes need not each find out.
#pragma once

#include "client/cli/control.hpp"

namespace rgpu::cli {

// Finds the first of the lease's transports that works, and leaves in the lease that one and those
// after it which the server offers. Throws std::runtime_error if there is none.
void choose_link(Control& control);

}  // namespace rgpu::cli
