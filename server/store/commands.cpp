#include "server/store/commands.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "server/common/places.hpp"
#include "server/store/releases.hpp"
#include "server/store/store.hpp"
#include "server/store/store_writer.hpp"
#include "server/store/tables.hpp"

namespace rgpu::libraries {
namespace {

// A source may hold a build twice. Those beside the first main library go before any others.
std::vector<Build> builds_of(const Source& source) {
  // A part whose CUDA version is not known comes after the builds that it may join.
  std::map<std::tuple<Release, bool, int>, Build> builds;
  auto build_of = [&](const Library& library) -> Build& {
    const Release release{library.name.family, library.version};
    const Build empty{library.name.family, library.version, library.cuda, {}};
    return builds.emplace(std::tuple(release, library.cuda == 0, library.cuda), empty)
        .first->second;
  };
  for (const Library& library : source.libraries) {
    build_of(library).members.emplace(library.name.stem, &library);
  }
  for (const Library& library : source.libraries) {
    auto& members = build_of(library).members;
    const auto main = members.find(std::string(library.name.family->main));
    if (main != members.end() && main->second->folder == library.folder) {
      members[library.name.stem] = &library;
    }
  }
  std::vector<Build> list;
  list.reserve(builds.size());
  for (auto& [key, build] : builds) list.push_back(std::move(build));
  return list;
}

std::string for_cuda(const Build& build) {
  return build.cuda != 0 ? text(" for CUDA ", build.cuda) : "";
}

[[noreturn]] void nothing_to_add(const fs::path& path, const Source& source) {
  if (!source.complaints.empty()) throw std::runtime_error(source.complaints.front());
  throw std::runtime_error(
      text(path.string(), " holds no ", kTensorRt.main, ".so.*, and none of cuBLAS, cuDNN, cuFFT, ",
           "cuRAND, cuSOLVER, cuSPARSE or NVRTC. ",
           source.header_folders.empty()
               ? "Name such a wheel (for TensorRT its libs wheel, not its bindings), or a folder "
                 "with the libraries"
               : "For headers or bindings, use `rgpud libraries add-table`"));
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
  const std::vector<Build> builds = builds_of(source);
  if (builds.empty()) nothing_to_add(path, source);

  StoreWriter store(store_folder());
  std::set<Release> added;
  std::string report;
  for (const Build& build : builds) {
    const Family& family = *build.family;
    const std::string title = text(family.name, " ", version_text(build.version));
    const bool is_twice = build.cuda == 0 && build.members.contains(std::string(family.main)) &&
                          added.contains({&family, build.version});
    if (is_twice) continue;
    const fs::path folder = store.folder_of(build);
    auto is_main = [](const auto& member) { return member.second->name.is_main(); };
    if (std::ranges::none_of(build.members, is_main) && !store.has_release(folder, family)) {
      source.complaints.push_back(text(path.string(), " has parts of ", title, for_cuda(build),
                                       " without ", family.main,
                                       ". Add that library of the same release first"));
      continue;
    }
    store.stage(build);
    added.emplace(&family, build.version);
    report += text("Added ", title, " to ", folder.string(), ":\n");
    for (const auto& [stem, library] : build.members) report += text("  ", stem, "\n");
  }
  if (added.empty()) nothing_to_add(path, source);
  store.publish();

  std::fputs(report.c_str(), stdout);
  for (const std::string& complaint : source.complaints) warn(complaint);
  add_missing_tables(source, added);
}

void list(bool as_json) {
  std::vector<Row> rows{{"FAMILY", "RELEASE", "TABLE", "FOLDER"}};
  using control::Json;
  Json releases = Json::array();
  for (const Family& family : kFamilies) {
    for (const LibraryRelease& release : find_releases(family.name)) {
      const Version version = release.version();
      const fs::path table = family.has_tables ? table_of(family, version) : fs::path();
      const char* has_table = table.empty() ? "no" : "yes";
      rows.push_back({std::string(family.name), version_text(version),
                      family.has_tables ? has_table : "-", release.folder});
      releases.push_back({{"family", family.name},
                          {"release", version_text(version)},
                          {"folder", release.folder.string()},
                          {"table", table.empty() ? Json() : Json(table.string())},
                          {"cuda", release.cuda != 0 ? Json(release.cuda) : Json()}});
    }
  }
  if (as_json) {
    const Json report{{"store", store_folder().string()}, {"releases", releases}};
    std::fputs(control::json_text(report).c_str(), stdout);
  } else if (rows.size() == 1) {
    std::puts("No libraries. Add some with `rgpud libraries add PATH`, or give --library-path.");
  } else {
    print_aligned(rows);
  }
}

}  // namespace rgpu::libraries
