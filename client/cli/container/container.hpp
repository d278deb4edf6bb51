// `rgpu container`: starts an unchanged image with this installation mounted in it.
#pragma once

#include "client/cli/container/engine.hpp"
#include "client/cli/options.hpp"

namespace rgpu::cli {

// Returns the engine's wait status. `own_arguments` is rgpu's argv.
int run_container(const Options& options, std::span<char*> own_arguments);

// What runs `rgpu SUBCOMMAND` in the image, with the user's flags and these servers. It puts the
// token in this process's environment.
Launch plan_launch(const Options& options, Engine engine, const char* subcommand,
                   const std::vector<Address>& servers);

// For an `rgpu run` that an image's entrypoint may have started.
void follow_entrypoint(const Options& options);

}  // namespace rgpu::cli
