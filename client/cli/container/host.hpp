// What this machine has for a container: an engine, RDMA devices, and rgpu itself.
#pragma once

#include "client/cli/container/engine.hpp"

namespace rgpu::cli {

// Where a container sees this installation.
inline constexpr const char* kMountPoint = "/opt/rgpu";

bool is_folder(const std::string& image);

// The first that is installed, of those that take such an image.
Engine usual_engine(const std::string& image);

// Its path. Throws std::runtime_error.
std::string find_engine(Engine engine);

// Throws std::runtime_error if the image is known to be one that rgpu cannot run in. The others
// are judged from inside, by rgpu-enter.
void check_image(Engine engine, const std::string& image);
void check_root(const std::string& folder);

// Says so if the engine will need the home folder, and cannot write there.
void warn_of_home(Engine engine, const std::string& image);

// The nodes that rgpu and an MPI need; not those that manage the fabric.
std::vector<std::string> rdma_nodes();

// With the remedy. Empty if this user can open it.
std::string why_closed(const std::string& node);

}  // namespace rgpu::cli
