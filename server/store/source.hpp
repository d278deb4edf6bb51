// What an administrator brings: a wheel, or a folder such as site-packages or an image's root.
#pragma once

#include "server/store/family.hpp"
#include "server/store/wheel.hpp"

namespace rgpu::libraries {

struct Library {
  LibraryName name;
  Version version{};
  int cuda = 0;   // the major version that it was built for, if its family has builds and it tells
  fs::path real;  // its file, with links resolved; empty in a wheel
  fs::path folder;                        // where it is in the source
  std::function<void(const Sink&)> read;  // throws std::runtime_error
};

struct Source {
  std::vector<Library> libraries;
  std::vector<fs::path> header_folders;  // each has NvInferImpl.h
  std::vector<std::string> complaints;   // about what was left out, with cause and remedy

  // Copies nothing yet. Does not look inside `store`. Throws std::runtime_error.
  static Source open(const fs::path& path, const fs::path& store);
};

}  // namespace rgpu::libraries
