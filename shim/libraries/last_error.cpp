#include "shim/libraries/last_error.hpp"

#include <cstdio>

namespace rgpu::shim::libraries {
namespace {

// A longer cause is cut, since static thread-local storage is scarce under an audit module.
constinit thread_local std::array<char, 256> last_cause{};

bool asks_for_last_error(const lib::Function& function) {
  return function.result == lib::Result::kNone &&
         function.name == std::string_view("cudnnGetLastErrorString");
}

}  // namespace

void note_failure(const Request& request, std::string_view cause) noexcept {
  if (request.library().prefix != std::string_view("cudnn")) return;
  if (asks_for_last_error(request.function) && last_cause[0] != '\0') return;
  last_cause[0] = '\0';
  if (cause.empty()) return;
  std::snprintf(last_cause.data(), last_cause.size(), "rgpu: %.*s", static_cast<int>(cause.size()),
                cause.data());
}

// As cuDNN does, it cuts the text to fit, and gives it once.
void tell_last_error(const Request& request) noexcept {
  if (!asks_for_last_error(request.function) || last_cause[0] == '\0') return;
  auto* message = as_handle<char*>(request.words[0]);
  if (message != nullptr) std::snprintf(message, request.words[1], "%s", last_cause.data());
  last_cause[0] = '\0';
}

}  // namespace rgpu::shim::libraries
