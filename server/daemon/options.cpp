#include "server/daemon/options.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>

#include "proto/text.hpp"
#include "proto/wire.hpp"

namespace rgpu::daemon {
namespace {

constexpr int kMaxCpuDevices = 16;

int count_cpu_devices(const std::string& device) {
  if (device == "cpu") return 1;
  int count = 0;
  const char* end = device.data() + device.size();
  if (!device.starts_with("cpu:") || std::from_chars(device.data() + 4, end, count).ptr != end ||
      count < 1 || count > kMaxCpuDevices) {
    throw std::invalid_argument(text("--device takes cpu or cpu:COUNT, with 1 to ", kMaxCpuDevices,
                                     " devices, not '", device,
                                     "'. Leave it out to serve the GPUs"));
  }
  return count;
}

}  // namespace

Options Options::parse(int argc, char** argv) {
  Options options;
  std::string listen = text("127.0.0.1:", kDefaultPort);
  std::string device;

  CLI::App app("Serves this machine's GPUs to programs that `rgpu run` starts.", "rgpud");
  app.set_version_flag("--version", "rgpud " RGPU_RELEASE);
  auto* listen_option =
      app.add_option("--listen", listen, "Where to listen; port 0 picks a free one")
          ->type_name("HOST:PORT")
          ->capture_default_str();
  app.add_flag("--insecure-listen", options.insecure_listen,
               "Allow an address that is not loopback. Whoever can reach it can run code here");
  app.add_option(
         "--socket", options.socket,
         "Listen on this Unix socket, for containers of this host; alone, unless --listen is given")
      ->type_name("PATH");
  app.add_option("--rdma-device", options.rdma_port,
                 "The RDMA port, or its network interface (default: by the route to each client)")
      ->type_name("DEVICE[:PORT]");
  auto* device_option =
      app.add_option("--device", device, "Serve the CPU device, not NVIDIA's driver")
          ->type_name("cpu[:COUNT]");
  app.add_option("--driver", options.driver, "Serve this driver library, not NVIDIA's")
      ->type_name("PATH")
      ->excludes(device_option);
  app.add_option("--log-level", options.log_level, "How much to write to stderr (default: info)")
      ->check(CLI::IsMember({"info", "warning", "off"}));
  app.add_flag("--private", options.is_private)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 1);
  }

  if (*listen_option || options.socket.empty()) {
    const Address address = Address::parse(listen);
    if (!address.path.empty())
      throw std::invalid_argument("--listen takes HOST:PORT. Give a path to --socket");
    options.listen = address;
  }
  if (!options.socket.empty() && !options.socket.starts_with('@')) {
    options.socket = std::filesystem::absolute(options.socket);
  }
  if (*device_option) options.cpu_devices = count_cpu_devices(device);
  if (options.log_level.empty()) options.log_level = options.is_private ? "off" : "info";
  return options;
}

}  // namespace rgpu::daemon
