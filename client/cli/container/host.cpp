#include "client/cli/container/host.hpp"

#include <unistd.h>

#include "client/cli/capture.hpp"
#include "proto/api/release.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/base/say.hpp"
#include "proto/base/settings.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

namespace fs = std::filesystem;

bool is_uri(const std::string& image) { return image.find("://") != image.npos; }

// A folder that is not there yet can be made if the nearest one above it takes writes.
bool can_write_in(fs::path folder) {
  while (access(folder.c_str(), F_OK) != 0 && folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  return access(folder.c_str(), W_OK) == 0;
}

}  // namespace

bool is_folder(const std::string& image) {
  std::error_code absent;
  return fs::is_directory(image, absent);
}

// A folder may share its name with an image, so only one that looks like a root counts.
Engine usual_engine(const std::string& image) {
  if (image.ends_with(".sif") || is_folder(image + "/usr")) return Engine::kApptainer;
  for (const Engine engine : {Engine::kDocker, Engine::kPodman, Engine::kApptainer}) {
    if (is_uri(image) && engine == Engine::kDocker) continue;
    if (!find_on_path(name_of(engine)).empty()) return engine;
  }
  return is_uri(image) ? Engine::kApptainer : Engine::kDocker;
}

std::string find_engine(Engine engine) {
  if (std::string path = find_on_path(name_of(engine)); !path.empty()) return path;
  throw std::runtime_error(text("there is no ", name_of(engine), " on PATH. Install it, or give ",
                                "--engine one of docker, podman and apptainer that you have"));
}

void check_root(const std::string& folder) {
  const Captured verdict = capture({installed(kEnterPart), "--check", folder}, 10);
  if (verdict.wait_status != 0) throw std::runtime_error(verdict.complaint());
}

// An image that is still to be pulled is chosen for this machine, and Apptainer checks its files.
void check_image(Engine engine, const std::string& image) {
  if (engine == Engine::kApptainer) {
    if (is_folder(image)) check_root(image);
    return;
  }
  const Captured answer = capture(
      {find_engine(engine), "image", "inspect", "--format", "{{.Architecture}}", image}, 10);
  const std::string_view cpu = trimmed(answer.output);
  const bool is_name = cpu.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == cpu.npos;
  if (answer.wait_status != 0 || cpu.empty() || !is_name || cpu == "amd64") return;
  throw std::runtime_error(text("the image is for ", cpu,
                                ", and rgpu runs only on x86-64. Pull it ",
                                "with --platform linux/amd64"));
}

// Their own files may name other folders, so the engine still has its try.
void warn_of_home(Engine engine, const std::string& image) {
  const bool is_apptainer = engine == Engine::kApptainer;
  const char* variable = is_apptainer ? "APPTAINER_CACHEDIR" : "XDG_DATA_HOME";
  const bool needs_home =
      is_apptainer ? is_uri(image) : engine == Engine::kPodman && geteuid() != 0;
  if (!needs_home || !setting(variable).empty()) return;
  const fs::path folder =
      fs::path(setting("HOME")) / (is_apptainer ? ".apptainer" : ".local/share");
  if (folder.is_absolute() && can_write_in(folder)) return;
  say(text("the home folder '", setting("HOME"), "' is read-only, and ", name_of(engine),
           " keeps images there. Set ", variable, " to a folder that you may write to"));
}

std::vector<std::string> rdma_nodes() {
  std::vector<std::string> nodes;
  for (const std::string& name : names_in("/dev/infiniband")) {
    if (name.starts_with("uverbs") || name == "rdma_cm") nodes.push_back("/dev/infiniband/" + name);
  }
  return nodes;
}

std::string why_closed(const std::string& node) {
  if (Fd(open(node.c_str(), O_RDWR | O_CLOEXEC))) return {};
  const int error = errno;
  return text("this user cannot open ", node, ": ", errno_text(error), ". ",
              error == EACCES
                  ? text("As root, run chmod 666 ", node,
                         ", and install rdma-core on the host, whose udev rules do so at each boot")
                  : text("Start the container with --device ", node, ", as rgpu container does"));
}

}  // namespace rgpu::cli
