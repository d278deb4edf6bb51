// The way in. Lets no exception out, and turns a failure into a message and the library's status.

#include "client/call/entry.hpp"

#include "proto/api/driver/errors.hpp"
#include "proto/api/libraries/wire.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "shim/libraries/forward.hpp"
#include "shim/libraries/last_error.hpp"
#include "shim/libraries/state.hpp"

namespace rgpu::shim {
namespace libraries {
namespace {

using namespace lib;

// Above libcuda's own exports, and below TensorRT's methods.
constexpr std::uint16_t kFirstOrigin = 0x4000;

const lib::Function* function_of(std::uint16_t origin) {
  const std::size_t index = origin - std::size_t{kFirstOrigin};
  return index < functions().size() ? &functions()[index] : nullptr;
}

std::uint64_t serve(const Request& request, std::uint16_t origin) {
  const lib::Function& function = request.function;
  if (function.mode == Mode::kRefuse) {
    throw Failed{Failure::kRefused, text(function.name, " is not served: ", function.refusal())};
  }
  if (const auto result = call_at_home(request)) return *result;
  Thread* thread = calling_thread();
  if (thread == nullptr && ::cuInit(0) == CUDA_SUCCESS) thread = calling_thread();
  if (thread == nullptr) throw Failed{Failure::kMissing};

  Call call(*thread, origin, nullptr);
  if (call.is_lost()) throw Failed{Failure::kFailed};
  if (function.mode == Mode::kCopy) return copy(call, request);
  open_library(call, request);
  return forward(call, request);
}

// For a failure that needs no line on stderr, or has had one.
const char* cause_of(Failure why) {
  if (why == Failure::kMissing) return "there is no connection to a server";
  if (why == Failure::kFailed) return "the call to the server failed; stderr says why";
  return "a handle or a descriptor is not a live one of the right type";
}

// Only a status's name is a text, and a program that asks for one is reporting an error already.
std::uint64_t fail(const Request& request, Failure why) {
  const lib::Library& library = request.library();
  if (request.function.result == Result::kStatus) return library.status_for(why);
  if (request.function.result != Result::kText) return 0;
  return address_of(library.name_of(static_cast<int>(request.words[0])));
}

std::uint64_t call_function(const rgpuLibraryFile* file, unsigned index,
                            const std::uint64_t* words) {
  const Request request{*file, functions()[index], words};
  const auto origin = static_cast<std::uint16_t>(kFirstOrigin + index);
  std::uint64_t result = 0;
  try {
    result = serve(request, origin);
    if (result != 0 && request.function.result == Result::kStatus) note_failure(request, {});
  } catch (const Failed& failed) {
    if (!failed.message.empty()) say_once(failed.message);
    note_failure(request,
                 failed.message.empty() ? std::string_view(cause_of(failed.why)) : failed.message);
    result = fail(request, failed.why);
  } catch (const std::exception& error) {
    report(origin, error);
    note_failure(request, error.what());
    result = fail(request, Failure::kFailed);
  }
  tell_last_error(request);
  return result;
}

}  // namespace
}  // namespace libraries

const rgpuLibraryBridge kLibraryBridge{libraries::call_function};

const char* library_call_name(std::uint16_t origin) {
  const lib::Function* function = libraries::function_of(origin);
  return function != nullptr ? function->name : tensorrt_call_name(origin);
}

std::string status_name(std::uint16_t origin, int result) {
  const lib::Function* function = libraries::function_of(origin);
  if (function == nullptr || result < lib::kDeferredFailure)
    return error_name(static_cast<CUresult>(result));
  return lib::libraries()[function->library].name_of(result - lib::kDeferredFailure);
}

}  // namespace rgpu::shim
