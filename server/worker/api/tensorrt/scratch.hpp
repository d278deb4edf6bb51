// Folders that stand for the client's, since the library takes some things only by path. The worker
// opens no path that a client names.
#pragma once

#include <filesystem>

#include "proto/wire/codec.hpp"

namespace rgpu::worker {

// Its functions throw trt::Refusal.
class Scratch {
 public:
  // `known_as` replaces this folder's path, with its final slash, in what the library says.
  explicit Scratch(std::string_view known_as);
  Scratch(const Scratch&) = delete;
  ~Scratch();

  // Refuses a name that leads outside.
  std::string path_of(std::string_view name) const;
  void write(std::string_view name, Bytes contents) const;

  // Empty if the words name no such folder.
  static std::string as_client_knows(std::string_view words);

 private:
  std::filesystem::path folder_;
};

}  // namespace rgpu::worker
