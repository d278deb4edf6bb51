#include "client/cli/doctor/doctor.hpp"

#include "client/cli/capture.hpp"
#include "client/cli/container/container.hpp"
#include "client/cli/container/host.hpp"
#include "client/cli/doctor/rdma.hpp"
#include "client/cli/doctor/software.hpp"
#include "client/cli/doctor/transfer.hpp"
#include "client/cli/pool/servers.hpp"
#include "proto/base/process.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli::doctor {
namespace {

// `options.image` is an unpacked one, if any.
void examine_here(control::Loop& loop, const Options& options, Findings& findings) {
  const bool has_rdma = check_rdma(options, options.image, findings);
  const std::vector<Server> pool = check_pool(loop, options, findings);
  check_transfer(options, pool, has_rdma, findings);
  if (!options.program.empty()) check_program(options.program, pool, findings);
  if (options.is_contained) check_files("/", pool, findings);
  if (options.image.empty()) return;
  check_root(options.image);
  check_files(options.image, pool, findings);
}

// The entrypoint is left out, since what it prints would be in the report.
void examine_inside(const Options& options, Findings& findings) {
  const Engine engine = options.engine.value_or(usual_engine(options.image));
  const std::string path = find_engine(engine);
  warn_of_home(engine, options.image);
  check_image(engine, options.image);
  const bool has_servers = options.names_servers() || !usual_servers().empty();
  Launch launch = plan_launch(options, engine, "doctor",
                              has_servers ? options.servers() : std::vector<Address>());
  launch.skips_entrypoint = true;
  launch.command.insert(launch.command.end(), {"--contained", "--json"});
  std::vector<std::string> command = command_line(engine, launch);
  command.front() = path;
  if (isatty(STDERR_FILENO) != 0) say(text("starting ", options.image, ", which may need a pull"));
  const Captured run = capture(command, 0);
  if (findings.add_json(run.output)) return;
  throw std::runtime_error(
      text(name_of(engine), " could not run rgpu in the image: ", run.complaint()));
}

}  // namespace

int examine(control::Loop& loop, const Options& options) {
  leave_shim_environment();
  Findings findings;
  try {
    const bool is_here = options.image.empty() || (is_folder(options.image) && !options.engine);
    is_here ? examine_here(loop, options, findings) : examine_inside(options, findings);
  } catch (const std::exception& error) {
    findings.fail("image", error.what());
  }
  control::print(options.as_json ? findings.json() : findings.table());
  return findings.worst() == Verdict::kFailure ? 1 : 0;
}

}  // namespace rgpu::cli::doctor
