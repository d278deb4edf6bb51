// NVML's state in this process: whether it is initialised, and its connection to the server.
#pragma once

#include <functional>
#include <memory>

#include "proto/api/nvml/nvml_api.hpp"
#include "proto/link/channel.hpp"

namespace rgpu::nvml {

// Ends a call with this result.
struct Failure {
  Result result;
};

inline void require(bool condition, Result otherwise = kInvalidArgument) {
  if (!condition) throw Failure{otherwise};
}

template <class T>
T& required(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// All but initialise() throw Failure.
class Session {
 public:
  Result initialise();
  void shut_down() { --users_; }
  bool is_initialised() const { return users_ != 0; }

  std::uint32_t device_count() const { return device_count_; }
  void* device_at(std::uint32_t index) const;
  std::uint32_t index_of(const void* device) const;

  // The outputs, which last until the next question.
  Reader ask(const Buffer& question);

  // A forked child stays initialised, and connects anew at its first question.
  void leave_to_parent();

 private:
  void connect();
  Reader exchange(Bytes question);
  Reader exchange_across_breaks(Bytes question);

  unsigned users_ = 0;
  std::uint32_t device_count_ = 0;
  std::unique_ptr<Channel> channel_;  // kept after a shutdown, as programs initialise often
  bool has_grace_ = false;
  bool is_lost_ = false;
  Buffer reply_;
};

// Runs a call under the session's lock, if NVML is initialised. Lets no exception out.
Result enter(const std::function<void(Session&)>& body) noexcept;

Result initialise() noexcept;

}  // namespace rgpu::nvml
