// Chooses the link once, before the command starts, so that its processes need not each find out.
#pragma once

#include "client/cli/lease/control.hpp"

namespace rgpu::cli {

// Why the server's flags rule this link out for this client, with the remedy. Empty if they do not.
std::string why_barred(client::Transport transport, const control::Links& links,
                       const control::Consent& consent);

// Finds the first of the lease's transports that works, and leaves in the lease that one and those
// after it which are not barred, for fall-backs and for links that resume. Throws
// std::runtime_error if there is none.
void choose_link(Control& control, const control::Consent& consent);

}  // namespace rgpu::cli
