#include <climits>

#include "generated/libraries/shim_calls.hpp"
#include "proto/libraries/wire.hpp"
#include "proto/release.hpp"
#include "proto/text.hpp"
#include "proto/variables.hpp"
#include "shim/libraries/forward.hpp"
#include "shim/libraries/state.hpp"

namespace rgpu::shim::libraries {
namespace {

Version programs_version(const Request& request) {
  std::array<char, PATH_MAX> real{};
  const Version unknown{request.file.major, -1, -1};
  if (realpath(request.file.replaced, real.data()) == nullptr) return unknown;
  return version_of_toolkit_file(request.library().family, request.file.major, real.data())
      .value_or(unknown);
}

std::string ask_to_open(Call& call, const Request& request) {
  const std::string variables = library_variables();
  const auto [major, minor, patch] = programs_version(request);
  rgpuBytes refusal{};
  const CUresult result =
      remote::rgpuOpenLibrary(call, request.function.library, major, minor, patch,
                              {variables.data(), variables.size()}, &refusal);
  if (result == CUDA_ERROR_NOT_SUPPORTED) {
    return text("the server's rgpu is too old to serve ", request.library().title, ". Upgrade it");
  }
  check(result);
  return std::string(as_text(bytes_at(refusal.data, refusal.size)));
}

}  // namespace

void open_library(Call& call, const Request& request) {
  auto& refusals = call.session().parts.get<State>().refusals;
  const std::pair<int, int> which{request.function.library, request.file.major};
  auto found = refusals.find(which);
  if (found == refusals.end()) found = refusals.emplace(which, ask_to_open(call, request)).first;
  if (!found->second.empty()) throw Failed{lib::Failure::kMissing, found->second};
}

}  // namespace rgpu::shim::libraries
