#include "server/daemon/options.hpp"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>

#include "proto/text.hpp"
#include "proto/wire.hpp"
#include "server/libraries/commands.hpp"
#include "server/libraries/store.hpp"
#include "server/places.hpp"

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

// The flags that say where files are. They become the variables of server/places.hpp.
class Places {
 public:
  void add_library_flags(CLI::App& app) {
    app.add_option("--library-path", library_path_,
                   "Look for TensorRT in this folder first; may be repeated")
        ->type_name("DIR")
        ->allow_extra_args(false);
    app.add_option("--store", store_, "Where `rgpud libraries add` keeps libraries")
        ->type_name("DIR");
  }

  void add_cache_flags(CLI::App& app) {
    app.add_option("--cache", cache_,
                   "Where engines and modules are cached (default: ~/.cache/rgpu)")
        ->type_name("DIR");
    app.add_option("--cache-size", cache_size_,
                   text("The cache's limit; 0 turns it off (default: ", kDefaultCacheMib, ")"))
        ->type_name("MIB");
  }

  void apply() const {
    std::string folders;
    for (const std::string& folder : library_path_) {
      if (folder.find(':') != folder.npos || !is_folder(folder)) {
        throw std::invalid_argument(
            text("--library-path takes a folder without ':' in its name, not '", folder,
                 "'. Give a wheel to `rgpud libraries add`"));
      }
      folders += text(folders.empty() ? "" : ":", folder);
    }
    if (!cache_size_.empty()) {
      std::uint64_t mib = 0;
      const char* end = cache_size_.data() + cache_size_.size();
      const auto parsed = std::from_chars(cache_size_.data(), end, mib);
      if (parsed.ec != std::errc() || parsed.ptr != end || mib > kMaxCacheMib) {
        throw std::invalid_argument(text("--cache-size takes a number of MiB, not '", cache_size_,
                                         "'. Give 0 to turn the cache off"));
      }
    }
    set(kLibraryPathVariable, folders);
    set(kStoreVariable, store_);
    set(kCacheVariable, cache_);
    set(kCacheSizeVariable, cache_size_);
    libraries::check_store(store_folder());
    if (cache_bytes() != 0 && !cache_.empty()) check_cache();
  }

 private:
  static bool is_folder(const std::string& path) {
    std::error_code error;
    return std::filesystem::is_directory(path, error);
  }

  static void set(const char* variable, const std::string& value) {
    if (!value.empty()) setenv(variable, value.c_str(), 1);
  }

  // A full disk is no mistake of the command line's, and may pass.
  void check_cache() const {
    std::error_code error;
    std::filesystem::create_directories(cache_, error);
    if (!error && access(cache_.c_str(), W_OK | X_OK) != 0)
      error = {errno, std::generic_category()};
    if (!error || error.value() == ENOSPC || error.value() == EDQUOT) return;
    throw std::invalid_argument(text("cannot keep a cache in ", cache_, ": ", error.message(),
                                     ". Give --cache a folder that rgpud may write to"));
  }

  std::vector<std::string> library_path_;
  std::string store_;
  std::string cache_;
  std::string cache_size_;
};

// What is chosen goes into `options.task`.
void add_library_commands(CLI::App& app, Options& options) {
  CLI::App& group =
      *app.add_subcommand("libraries", "Keep releases of TensorRT for clients to use");
  group.require_subcommand(1)->fallthrough();
  auto add_command = [&](const char* name, const char* description) {
    return group.add_subcommand(name, description)
        ->footer("--store DIR and --library-path DIR are as in rgpud --help.");
  };
  auto takes_path = [&](CLI::App* command, void (*run)(const std::filesystem::path&)) {
    auto take = [&options, run](const std::string& path) { options.task = [=] { run(path); }; };
    command->add_option_function<std::string>("path", take)->type_name("PATH")->required();
  };
  takes_path(add_command("add", "Copy libraries from a wheel, or from a folder or an image's root"),
             libraries::add);
  takes_path(add_command("add-table", "Make TensorRT's interface table from headers in a folder"),
             libraries::add_table);
  CLI::App* list = add_command("list", "Show the releases that a worker would find");
  const CLI::Option* json = list->add_flag("--json")->description("Print one JSON object");
  list->callback([&options, json] {
    options.task = [as_json = json->count() != 0] { libraries::list(as_json); };
  });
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
  Places places;
  places.add_library_flags(app);
  places.add_cache_flags(app);
  add_library_commands(app, options);
  app.add_flag("--private", options.is_private)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 1);
  }

  places.apply();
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
