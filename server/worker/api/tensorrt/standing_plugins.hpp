// The plugin libraries in a release's plugins/ folder, which every program gets.
#pragma once

#include <mutex>

#include "server/worker/api/tensorrt/library.hpp"

namespace rgpu::worker {

class StandingPlugins {
 public:
  explicit StandingPlugins(const TensorRtLibrary& library) : library_(library) {}

  // Registers their creators. Runs the libraries' code, which may call back.
  void load();

  // A message for each library that load() could not register.
  const std::vector<std::string>& failures() const { return failures_; }

  // TensorRT refuses to load a library twice, but the program knows of no first time. So its first
  // loadLibrary of one of these gets the handle from load(). False for any other call.
  bool claim(const trt::Plan& plan, void* receiver, trt::Frame& frame);

 private:
  void load(const std::filesystem::path& file);
  std::int32_t count_creators() const;

  const TensorRtLibrary& library_;
  const trt::Class* registry_type_ = nullptr;
  void* registry_ = nullptr;
  std::vector<std::string> failures_;

  std::mutex mutex_;
  std::map<std::filesystem::path, void*> handles_;  // by the files' real paths
};

}  // namespace rgpu::worker
