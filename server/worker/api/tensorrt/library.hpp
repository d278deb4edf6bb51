// The server's own copy of one release of a TensorRT product, with its table.
#pragma once

#include <filesystem>

#include "proto/api/tensorrt/interface.hpp"
#include "proto/api/tensorrt/product.hpp"
#include "proto/api/tensorrt/wire.hpp"
#include "server/store/releases.hpp"

namespace rgpu::worker {

// Its functions throw trt::Refusal.
class TensorRtLibrary {
 public:
  // `cuda` is the program's major version of CUDA, or 0.
  TensorRtLibrary(const trt::Product& product, trt::Release wanted, int cuda);

  const std::string& table() const { return table_; }
  const std::string& notes() const { return notes_; }
  const trt::Interface& interface() const { return *interface_; }

  // The libraries that every program gets.
  std::vector<std::filesystem::path> plugin_files() const;

  void* function(const std::string& name) const;

  // The installed library that has this path's file name.
  std::string find_file(const char* path) const;

 private:
  void choose(trt::Release wanted, int cuda);
  std::string title() const;
  void* open(std::string_view stem) const;

  const trt::Product& product_;
  trt::Release release_;
  LibraryRelease build_;
  std::string table_;
  std::string notes_;
  std::optional<trt::Interface> interface_;
};

}  // namespace rgpu::worker
