// The administrator's commands to a running server. Each reports on stdout, and throws
// std::runtime_error or std::invalid_argument.
#pragma once

#include "generated/control.pb.h"
#include "server/daemon/cli/options.hpp"

namespace rgpu::daemon {

state::Folder folder_of(const Options& options, state::Folder::IfAbsent if_absent);

// Empty if no server is running in that folder.
std::optional<control::Status> give_order(const state::Folder& folder, control::Order::Kind kind,
                                          const std::string& subject);

void list_leases(const Options& options, bool as_json);
void end_lease(const Options& options, const std::string& id);

// Without a GPU, of the server.
void drain(const Options& options, const std::string& gpu);
void undrain(const Options& options, const std::string& gpu);

}  // namespace rgpu::daemon
