// NVIDIA's libraries in a program or an image, as their names give them.
#pragma once

#include <string>
#include <vector>

#include "proto/api/release.hpp"

namespace rgpu::cli::doctor {

struct Component {
  std::string str() const;

  std::string_view family;  // "cuda" for the runtime, or else as a server lists it
  std::string_view title;
  Version version{};  // what is not known is -1
  std::string path;
};

class Inventory {
 public:
  // Takes the file if it is such a library. Of one that is missing, the name will do.
  void add(const std::string& path);

  // All in and below the folder, but for other file systems, stubs and rgpu's own.
  void add_folder(const std::string& folder);

  // What an interpreter could import.
  void add_python(const std::string& interpreter);

  std::vector<Component> components;
};

}  // namespace rgpu::cli::doctor
