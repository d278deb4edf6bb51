#include "server/store/tables.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>

#include "proto/api/tensorrt/product.hpp"
#include "proto/base/process.hpp"
#include "proto/base/text.hpp"
#include "server/common/places.hpp"
#include "server/store/commands.hpp"
#include "server/store/releases.hpp"
#include "server/store/store.hpp"
#include "server/store/store_writer.hpp"

namespace rgpu::libraries {
namespace {

// Later releases define each number as another macro.
std::optional<Version> version_of_headers(const fs::path& folder) {
  std::map<std::string, std::string> macros;
  std::error_code error;
  if (!fs::is_regular_file(folder / "NvInferVersion.h", error)) return std::nullopt;
  std::ifstream header(folder / "NvInferVersion.h");
  for (std::string line, word, name, value; std::getline(header, line);) {
    std::istringstream words(line);
    if (words >> word >> name >> value && word == "#define") macros.emplace(name, value);
  }
  auto number = [&](const char* part) {
    const std::string& value = macros[text("NV_TENSORRT_", part)];
    return macros.contains(value) ? macros[value] : value;
  };
  return parse_version(text(number("MAJOR"), ".", number("MINOR"), ".", number("PATCH")));
}

// Only a table that was made from bindings has format 2, and slots that are not confirmed.
bool has_whole_table(const Version& version) {
  std::string format;
  std::ifstream table(table_of(kTensorRt, version));
  return std::getline(table, format) && format != "format 2";
}

// A Python program that writes a table.
struct TableWriter {
  const char* script;
  const char* needs;
};
constexpr TableWriter kFromHeaders{"write_table.py", "libclang"};
constexpr TableWriter kFromBindings{"probe_table.py", "numpy"};

void write_table(const TableWriter& writer, const fs::path& source) {
  const fs::path script = parts_folder() / "tensorrt" / writer.script;
  if (!fs::exists(script)) {
    throw std::runtime_error(text(script.string(), " is missing. Keep bin/ and lib/ of an rgpu ",
                                  "installation together when you move it"));
  }
  const std::vector<std::string> words{"python3", script, source, store_folder() / kTablesFolder};
  Pipe output;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.write_end.get(), STDOUT_FILENO);
  pid_t child = 0;
  std::signal(SIGCHLD, SIG_DFL);
  std::fflush(stdout);
  const int error =
      posix_spawnp(&child, "python3", &actions, nullptr, argv_of(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  output.write_end = Fd();
  const std::string table = read_text(output.read_end);
  int status = 0;
  if (error == 0) waitpid(child, &status, 0);
  if (error != 0 || status != 0) {
    throw std::runtime_error(
        text("no table was made from ", source.string(), ": python3 ",
             error != 0 ? "did not start: " + errno_text(error) : describe_exit(status),
             ". It must be on PATH and have ", writer.needs, " (pip install ", writer.needs,
             "). Then run: rgpud libraries add-table ", source.string()));
  }
  std::printf("Added the table %s", table.c_str());
}

}  // namespace

fs::path table_of(const Family& family, const Version& version) {
  const auto product = std::ranges::find(trt::kProducts, family.name, &trt::Product::family);
  for (const fs::path& folder : table_folders()) {
    std::error_code error;
    fs::path table = folder / text(product->table_prefix, version_text(version), ".txt");
    if (fs::is_regular_file(table, error)) return table;
  }
  return {};
}

void add_missing_tables(const Source& source, const std::set<Release>& releases) {
  std::set<Version> tried;
  for (const fs::path& headers : source.header_folders) {
    const auto version = version_of_headers(headers);
    if (version && (has_whole_table(*version) || !tried.insert(*version).second)) continue;
    try {
      write_table(kFromHeaders, headers);
    } catch (const std::runtime_error& error) {
      warn(error.what());
    }
  }
  for (const auto& [family, version] : releases) {
    if (!family->has_tables || tried.contains(version) || !table_of(*family, version).empty())
      continue;
    warn(
        text(family->name, " ", version_text(version), " has no table, and cannot be served ",
             "without one. Give its headers or its bindings wheel to `rgpud libraries add-table`"));
  }
}

void add_table(const fs::path& path) {
  const Source source = Source::open(path, store_folder());
  const bool is_wheel = source.header_folders.empty() && fs::is_regular_file(path);
  if (source.header_folders.empty() && !is_wheel) {
    throw std::runtime_error(
        text(path.string(), " holds no NvInferImpl.h. Name TensorRT's include ",
             "folder, the root of an image that has one, or the wheel of its Python bindings"));
  }
  const StoreWriter store(store_folder());
  if (is_wheel) write_table(kFromBindings, path);
  for (const fs::path& headers : source.header_folders) write_table(kFromHeaders, headers);
}

}  // namespace rgpu::libraries
