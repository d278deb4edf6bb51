#include <climits>

#include "client/loaded_libraries.hpp"
#include "generated/libraries/shim_calls.hpp"
#include "proto/api/libraries/wire.hpp"
#include "proto/api/release.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/variables.hpp"
#include "shim/libraries/forward.hpp"
#include "shim/libraries/state.hpp"

namespace rgpu::shim::libraries {
namespace {

Version release_of_file(std::string_view family, int major, std::string_view real) {
  return version_of_toolkit_file(family, major, real).value_or(Version{major, -1, -1});
}

std::string ask_to_open(Call& call, const Request& request) {
  const std::string variables = forwarded_variables();
  std::array<char, PATH_MAX> path{};
  const char* real = realpath(request.file.replaced, path.data()) != nullptr ? path.data() : "";
  const char* family = request.library().family;
  const auto [major, minor, patch] = release_of_file(family, request.file.major, real);
  int cuda = cuda_of_toolkit_file(family, real);
  if (cuda == 0) cuda = programs_cuda();
  // If the program has loaded no cuBLAS yet, it is likely to take the one among the same wheels.
  const std::string loaded = programs_file("libcublas");
  const Version cublas = release_of_file("cublas", cuda, loaded.empty() ? real : loaded.c_str());

  rgpuBytes message{};
  int is_refused = 0;
  const CUresult result = remote::rgpuOpenLibrary(
      call, request.function.library, major, minor, patch, cuda, cublas[1], cublas[2],
      {variables.data(), variables.size()}, &message, &is_refused);
  check(result);
  std::string words(as_text(bytes_at(message.data, message.size)));
  if (is_refused != 0) return words;
  if (!words.empty()) say_once(words);
  return {};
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
