// What --stats, --profile and --trace have in common.
#pragma once

#include <string>

#include "client/stats/shared_file.hpp"

namespace rgpu::cli {

class ReportFile {
 public:
  // Opens it now, so that a bad path is found before the command has run.
  ReportFile(const char* flag, std::string path);

  // Its old contents are kept until the first write. /dev/stdout and its like are added to. On
  // failure it says so, with those last words, and takes no more.
  void write(std::string_view bytes, std::string_view last_words = "Run again");

  // Whether it stands for a descriptor, as /dev/stdout does.
  static bool is_stream(const std::string& path);

 private:
  std::string path_;
  Fd file_;
  bool is_begun_ = false;
};

// An empty sealed file. Throws std::runtime_error.
Fd make_shared_file(const char* flag, std::size_t size);
[[noreturn]] void throw_cannot_share(const char* flag);

template <class T>
class Shared {
 public:
  explicit Shared(const char* flag) : file_(make_shared_file(flag, sizeof(T))) {
    if ((content_ = client::map_shared<T>(path())) == nullptr) throw_cannot_share(flag);
  }

  // Where the command's processes find it. A path, as programs close descriptors.
  std::string path() const {
    return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file_.get());
  }

  T& operator*() const { return *content_; }
  T* operator->() const { return content_; }

 private:
  Fd file_;
  T* content_ = nullptr;
};

}  // namespace rgpu::cli
