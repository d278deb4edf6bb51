// Runs the user's command as if rgpu were not between it and its caller.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace rgpu::cli {

struct ChildHooks {
  std::function<void()> on_start;      // no fork follows
  std::function<void()> on_interrupt;  // for each SIGINT
};

// Passes signals on until the command ends, and returns its wait status. `own_arguments` is
// rgpu's argv, and `ignore_children` whether its caller left SIGCHLD ignored. Signals stay blocked.
int run_child(const std::vector<std::string>& command, std::span<char*> own_arguments,
              bool ignore_children, const ChildHooks& hooks);

// Ends this process as the command ended: with its status, or by its signal.
[[noreturn]] void exit_like(int wait_status);

}  // namespace rgpu::cli
