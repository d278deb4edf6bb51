#include "shim/tensorrt/release.hpp"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <optional>

#include "client/loaded_libraries.hpp"
#include "proto/api/release.hpp"
#include "proto/base/settings.hpp"
#include "shim/tensorrt/files.hpp"

namespace rgpu::shim::tensorrt {
namespace {

using Found = std::optional<trt::Release>;

constexpr const char* kReleaseVariable = "RGPU_TENSORRT_RELEASE";

// From "MAJOR.MINOR.PATCH", whatever follows.
Found release_at(std::string_view words) {
  const auto version = parse_version(words);
  return version ? Found({(*version)[0], (*version)[1], (*version)[2]}) : std::nullopt;
}

Found release_after(std::string_view words, std::string_view mark) {
  const std::size_t at = words.rfind(mark);
  return at != std::string_view::npos ? release_at(words.substr(at + mark.size())) : std::nullopt;
}

// The Python bindings are built for exactly one release, and say which beside their library.
Found release_of_bindings(const trt::Product& product) {
  struct Search {
    std::string file;
    std::array<char, PATH_MAX> folder{};
  } search{text("/", product.bindings, ".so")};
  dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t, void* data) {
        auto& [file, folder] = *static_cast<Search*>(data);
        const std::string_view path = loaded->dlpi_name;
        if (!path.ends_with(file) || path.size() >= PATH_MAX) return 0;
        path.copy(folder.data(), path.size() - file.size());
        return 1;
      },
      &search);
  if (search.folder[0] == '\0') return std::nullopt;
  const File source(text(search.folder.data(), "/__init__.py"));
  return release_after(as_text(source.bytes()), "__version__ = \"");
}

// Where the loader would have looked, the soname is a link to a file with the whole version.
Found release_on_disk(const trt::Product& product, int major) {
  const std::string name = text(product.main, ".so.");
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes{};
  if (program == nullptr || dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0) return std::nullopt;
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(program, RTLD_DI_SERINFO, room.data()) != 0) return std::nullopt;
  const Dl_serpath* folders = room[0].dls_serpath;
  for (const Dl_serpath& folder : std::span(folders, sizes.dls_cnt)) {
    std::array<char, PATH_MAX> real{};
    const std::string link = text(folder.dls_name, "/", name, major);
    if (realpath(link.c_str(), real.data()) == nullptr) continue;
    if (const Found found = release_after(real.data(), name)) return found;
  }
  return std::nullopt;
}

}  // namespace

trt::Release detect_release(const trt::Product& product, int major, int compiled_for) {
  if (const std::string_view given = setting(kReleaseVariable); !given.empty()) {
    const std::size_t skipped =
        given.starts_with(product.table_prefix) ? product.table_prefix.size() : 0;
    const Found found = release_at(given.substr(skipped));
    if (found && found->major == major) return *found;
    throw trt::Refusal(text(kReleaseVariable, " is '", given, "'. Set it to a release of ",
                            product.title, " ", major, ", such as ", major, ".1.0, or unset it"));
  }
  const Found compiled{{compiled_for / 10000, compiled_for / 100 % 100, compiled_for % 100}};
  for (const Found& found :
       {release_of_bindings(product), release_on_disk(product, major), compiled}) {
    if (found && found->major == major) return *found;
  }
  return {major};
}

int detect_cuda(const trt::Product& product) {
  const std::string bindings = client::programs_file(text(product.bindings, ".so"));
  const int cuda = cuda_of_package_folder(bindings.substr(0, bindings.rfind('/')));
  return cuda != 0 ? cuda : client::programs_cuda();
}

}  // namespace rgpu::shim::tensorrt
