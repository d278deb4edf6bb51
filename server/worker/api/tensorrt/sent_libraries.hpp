// The plugin libraries that the program loads. The worker uses its own copy of one if it has any,
// and otherwise takes the program's, if the server allows host code.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "server/worker/api/tensorrt/library.hpp"
#include "server/worker/api/tensorrt/scratch.hpp"

namespace rgpu::worker {

// Its functions throw trt::Refusal. Paths are the program's.
class SentLibraries {
 public:
  explicit SentLibraries(const TensorRtLibrary& library) : library_(library) {}

  // Answers Ask::kLibrary. Runs the library's code, which may call back.
  void offer(const std::string& path, trt::LibraryUse use, std::optional<Bytes> contents,
             Buffer& reply);

  bool any_was_offered() const { return any_was_offered_; }

  // The worker's file for this one.
  std::string find(const char* path) const;

  // Answers Ask::kCreator.
  bool has_creator(const char* name, const char* version, const char* space) const;

 private:
  void store(const std::string& path, Bytes contents);

  const TensorRtLibrary& library_;
  std::atomic<bool> any_was_offered_ = false;
  mutable std::mutex mutex_;
  std::optional<Scratch> folder_;
  std::map<std::string, std::string, std::less<>> by_path_;
  std::map<std::pair<std::size_t, std::size_t>, std::string> by_contents_;  // size and hash
};

}  // namespace rgpu::worker
