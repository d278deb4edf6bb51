// Runs another program for what it prints.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace rgpu::cli {

struct Captured {
  // The last line of stderr without rgpu's prefix, or else how the program ended.
  std::string complaint() const;

  int wait_status = 0;
  std::string output;
  std::string errors;
};

// The first word is a path. After `seconds` the program gets SIGALRM; 0 is never.
Captured capture(std::vector<std::string> command, unsigned seconds,
                 const std::function<void()>& before_exec = {});

// Empty if there is none. A name with a slash is a path.
std::string find_on_path(const std::string& name);

}  // namespace rgpu::cli
