// The audit log, format 1: a JSON object on each line, with "version", "time" and "event" first.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rgpu::state {

class Audit {
 public:
  using Fields = std::vector<std::pair<const char*, std::string>>;

  // With an empty path nothing is written. Throws std::runtime_error.
  explicit Audit(std::filesystem::path path);

  // Leaves out fields that are empty. The file is opened each time, so it may be rotated.
  void note(const char* event, const Fields& fields);

 private:
  std::filesystem::path path_;
  bool has_failed_ = false;
};

}  // namespace rgpu::state
