#include "server/libraries/commands.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <set>

#include "proto/text.hpp"
#include "server/libraries.hpp"
#include "server/libraries/store.hpp"
#include "server/libraries/store_writer.hpp"
#include "server/libraries/tables.hpp"
#include "server/places.hpp"

namespace rgpu::libraries {
namespace {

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
               : "For headers or bindings, use `rgpud libraries add-table`"));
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

void warn(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "rgpud: warning: %s\n", message.c_str());
}

void add(const fs::path& path) {
  std::signal(SIGXFSZ, SIG_IGN);
  Source source = Source::open(path, store_folder());
  std::map<Release, Members> releases = choose(source);
  if (releases.empty()) nothing_to_add(path, source);

  StoreWriter store(store_folder());
  std::erase_if(releases, [&](const auto& entry) {
    const auto& [family, version] = entry.first;
    auto is_main = [](const auto& member) { return member.second->name.is_main(); };
    if (std::ranges::any_of(entry.second, is_main) ||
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

  std::set<Release> added;
  for (const auto& [release, members] : releases) {
    added.insert(release);
    const auto& [family, version] = release;
    std::puts(text("Added ", family->name, " ", version_text(version), " to ",
                   store.folder_of(*family, version).string(), ":")
                  .c_str());
    for (const auto& [stem, library] : members) std::printf("  %s\n", stem.c_str());
  }
  for (const std::string& complaint : source.complaints) warn(complaint);
  add_missing_tables(source, added);
}

void list(bool as_json) {
  std::vector<Row> rows{{"FAMILY", "RELEASE", "TABLE", "FOLDER"}};
  std::string json;
  for (const Family& family : kFamilies) {
    for (const LibraryRelease& release : find_releases(family.name)) {
      const Version version{release.major, release.minor, release.patch};
      const fs::path table = family.has_tables ? table_of(family, version) : fs::path();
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
