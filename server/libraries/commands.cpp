#include "server/libraries/commands.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "proto/process.hpp"
#include "proto/text.hpp"
#include "server/libraries.hpp"
#include "server/libraries/store.hpp"
#include "server/libraries/store_writer.hpp"
#include "server/places.hpp"

namespace rgpu::libraries {
namespace {

void warn(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "rgpud: warning: %s\n", message.c_str());
}

// Empty if there is none.
fs::path table_of(const Version& version) {
  for (const fs::path& folder : table_folders()) {
    std::error_code error;
    fs::path table = folder / text(version_text(version), ".txt");
    if (fs::is_regular_file(table, error)) return table;
  }
  return {};
}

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

void write_table(const fs::path& headers, const fs::path& store) {
  const fs::path script = parts_folder() / "tensorrt/write_table.py";
  if (!fs::exists(script)) {
    throw std::runtime_error(text(script.string(), " is missing. Keep bin/ and lib/ of an rgpu ",
                                  "installation together when you move it"));
  }
  const std::vector<std::string> words{"python3", script, headers, store / kTablesFolder};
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
    throw std::runtime_error(text(
        "no table was made from ", headers.string(), ": python3 ",
        error != 0 ? "did not start: " + errno_text(error) : describe_exit(status),
        ". It must be on PATH and have libclang (pip install libclang). Then run: rgpud libraries ",
        "add-table ", headers.string()));
  }
  std::printf("Added the table %s", table.c_str());
}

using Release = std::pair<const Family*, Version>;
using Members = std::map<std::string, const Library*>;

// A source may hold a release twice, as for two releases of CUDA. Those beside the first main
// library go before any others.
std::map<Release, Members> choose(const Source& source) {
  std::map<Release, Members> releases;
  for (const Library& library : source.libraries) {
    releases[{library.name.family, library.version}].emplace(library.name.stem, &library);
  }
  for (const Library& library : source.libraries) {
    Members& members = releases[{library.name.family, library.version}];
    const auto main = members.find(std::string(library.name.family->main));
    if (main != members.end() && main->second->folder == library.folder) {
      members[library.name.stem] = &library;
    }
  }
  return releases;
}

[[noreturn]] void nothing_to_add(const fs::path& path, const Source& source) {
  if (!source.complaints.empty()) throw std::runtime_error(source.complaints.front());
  throw std::runtime_error(
      text(path.string(), " holds no ", kTensorRt.main, ".so.*, and none of cuBLAS, cuDNN, cuFFT, ",
           "cuRAND, cuSOLVER or cuSPARSE. ",
           source.header_folders.empty()
               ? "Name such a wheel (for TensorRT its libs wheel, not its bindings), or a folder "
                 "with the libraries"
               : "For headers alone, use `rgpud libraries add-table`"));
}

void add_missing_tables(const Source& source, const std::map<Release, Members>& releases) {
  std::set<Version> tried;
  for (const fs::path& headers : source.header_folders) {
    const auto version = version_of_headers(headers);
    if (version && (!table_of(*version).empty() || !tried.insert(*version).second)) continue;
    try {
      write_table(headers, store_folder());
    } catch (const std::runtime_error& error) {
      warn(error.what());
    }
  }
  for (const auto& [release, members] : releases) {
    const auto& [family, version] = release;
    if (!family->has_tables || tried.contains(version) || !table_of(version).empty()) continue;
    warn(text(family->name, " ", version_text(version), " has no table, and cannot be served ",
              "without one. Give its headers to `rgpud libraries add-table`"));
  }
}

std::string json_string(const std::string& words) {
  std::string json = "\"";
  for (const char letter : words) {
    if (static_cast<unsigned char>(letter) < ' ') {
      json += text("\\u00", letter < 16 ? "0" : "", hex(letter).substr(2));
    } else {
      json += text(letter == '"' || letter == '\\' ? "\\" : "", std::string(1, letter));
    }
  }
  return json + '"';
}

using Row = std::array<std::string, 4>;

void print_aligned(const std::vector<Row>& rows) {
  std::array<int, 3> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
  }
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      std::printf("%-*s  ", widths[i], row[i].c_str());
    std::puts(row.back().c_str());
  }
}

}  // namespace

void add(const fs::path& path) {
  std::signal(SIGXFSZ, SIG_IGN);
  Source source = Source::open(path, store_folder());
  std::map<Release, Members> releases = choose(source);
  if (releases.empty()) nothing_to_add(path, source);

  StoreWriter store(store_folder());
  std::erase_if(releases, [&](const auto& entry) {
    const auto& [family, version] = entry.first;
    if (entry.second.contains(std::string(family->main)) ||
        !releases_in(store.folder_of(*family, version), *family).empty()) {
      return false;
    }
    source.complaints.push_back(text(path.string(), " has parts of ", family->name, " ",
                                     version_text(version), " without ", family->main,
                                     ". Add that library of the same release first"));
    return true;
  });
  if (releases.empty()) nothing_to_add(path, source);
  for (const auto& [release, members] : releases) {
    for (const auto& [stem, library] : members) store.stage(*library);
  }
  store.publish();

  for (const auto& [release, members] : releases) {
    const auto& [family, version] = release;
    std::puts(text("Added ", family->name, " ", version_text(version), " to ",
                   store.folder_of(*family, version).string(), ":")
                  .c_str());
    for (const auto& [stem, library] : members) std::printf("  %s\n", stem.c_str());
  }
  for (const std::string& complaint : source.complaints) warn(complaint);
  add_missing_tables(source, releases);
}

void add_table(const fs::path& path) {
  const Source source = Source::open(path, store_folder());
  if (source.header_folders.empty()) {
    throw std::runtime_error(text(path.string(),
                                  " holds no NvInferImpl.h. Name TensorRT's include ",
                                  "folder, or the root of an image that has one"));
  }
  const StoreWriter store(store_folder());
  for (const fs::path& headers : source.header_folders) write_table(headers, store_folder());
}

void list(bool as_json) {
  std::vector<Row> rows{{"FAMILY", "RELEASE", "TABLE", "FOLDER"}};
  std::string json;
  for (const Family& family : kFamilies) {
    for (const LibraryRelease& release : find_releases(family.name)) {
      const Version version{release.major, release.minor, release.patch};
      const fs::path table = family.has_tables ? table_of(version) : fs::path();
      const char* has_table = table.empty() ? "no" : "yes";
      rows.push_back({std::string(family.name), version_text(version),
                      family.has_tables ? has_table : "-", release.folder});
      json += text(json.empty() ? "" : ", ", R"({"family": ")", family.name, R"(", "release": ")",
                   version_text(version), R"(", "folder": )", json_string(release.folder.string()),
                   R"(, "table": )", table.empty() ? "null" : json_string(table.string()), "}");
    }
  }
  if (as_json) {
    std::puts(text(R"({"store": )", json_string(store_folder().string()), R"(, "releases": [)",
                   json, "]}")
                  .c_str());
  } else if (rows.size() == 1) {
    std::puts("No libraries. Add some with `rgpud libraries add PATH`, or give --library-path.");
  } else {
    print_aligned(rows);
  }
}

}  // namespace rgpu::libraries
