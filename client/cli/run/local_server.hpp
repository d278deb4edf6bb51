// The private server of `rgpu run --local`. It ends with this object, or with this process.
#pragma once

#include <sys/types.h>

#include <functional>

#include "client/cli/options.hpp"

namespace rgpu::cli {

class LocalServer {
 public:
  explicit LocalServer(const Options& options);
  LocalServer(const LocalServer&) = delete;
  ~LocalServer();

  const Address& address() const { return address_; }

  // Whether the CPU device takes the place of a GPU that was looked for.
  bool found_no_gpu() const { return found_no_gpu_; }

 private:
  // The server's wait status if it ended before it listened.
  std::optional<int> start(std::vector<std::string> flags,
                           const std::function<void()>& before_exec = {});
  void stop() const;

  pid_t process_ = 0;
  Address address_;
  bool found_no_gpu_ = false;
};

}  // namespace rgpu::cli
