#include "server/worker/api/libraries/dependencies.hpp"

#include <dlfcn.h>

#include "proto/base/elf.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/settings.hpp"
#include "server/common/worker_config.hpp"
#include "server/store/store.hpp"

namespace rgpu::worker::libraries {
namespace {

namespace fs = std::filesystem;
namespace store = rgpu::libraries;

constexpr std::string_view kBuilderResource = "libnvinfer_builder_resource";

std::string add_wheel_remedy(const store::Family& family, int cuda) {
  std::string wheel = toolkit_package(family.component);
  std::ranges::replace(wheel, '_', '-');
  return text("On the server, run `rgpud libraries add PATH` with the wheel ", wheel,
              cuda < 13 ? text("-cu", cuda) : text(" ", cuda), ", or an image that has it");
}

// Opens a library of another family for the one in `user`, unless it is loaded. What lies where a
// wheel would have it goes first, and what only the system's loader finds last. Null if there is
// none. Throws Refusal.
void* open_for(const fs::path& user, const store::Family& family, std::string_view stem,
               const Version& wanted) {
  const std::string soname = text(stem, ".so.", wanted[0]);
  if (void* loaded = dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  std::vector<LibraryRelease> releases;
  const fs::path wheels = user / "../..";
  for (const fs::path& folder :
       {user, wheels / family.component / "lib", wheels / text("cu", wanted[0]) / "lib"}) {
    std::ranges::copy(store::releases_in(folder, family), std::back_inserter(releases));
  }
  std::ranges::copy(find_releases(family.name), std::back_inserter(releases));
  auto release = choose_release(releases, wanted);
  if (!release) release = choose_release(releases, {wanted[0], -1, -1});
  if (!release) return dlopen(soname.c_str(), RTLD_LAZY | RTLD_LOCAL);
  return open_with_needs(file_in(*release, stem), soname);
}

// The main library names the parts that have its functions. The graph part, which is too large to
// search, opens the engines and heuristics. CUDNN_LIB_CONFIG makes cuDNN do without some.
std::vector<std::string> parts_of_cudnn(const LibraryRelease& release) {
  constexpr std::string_view kStart = "libcudnn_";
  std::vector<std::string> parts;
  for (const std::string& name : store::strings_in(file_in(release, store::kCudnn.main), kStart)) {
    if (name.ends_with(".so")) parts.push_back(text(kStart, name.substr(0, name.find('.'))));
  }
  const auto graph = std::ranges::find(parts, "libcudnn_graph");
  if (graph == parts.end()) return {};
  std::rotate(parts.begin(), graph, graph + 1);
  if (!setting("CUDNN_LIB_CONFIG").empty()) return {parts.front()};
  // The others are linked with these two.
  std::ranges::stable_partition(parts.begin() + 1, parts.end(),
                                [](const std::string& part) { return part == "libcudnn_ops"; });
  parts.insert(parts.end(), {"libcudnn_engines_precompiled", "libcudnn_engines_runtime_compiled",
                             "libcudnn_heuristic"});
  return parts;
}

std::vector<fs::path> resources_in(const LibraryRelease& release) {
  std::vector<fs::path> files;
  const std::string ending = text(".so.", version_text(release.version()));
  for (const std::string& name : names_in(release.folder)) {
    if (name.starts_with(kBuilderResource) && name.ends_with(ending)) {
      files.push_back(release.folder / name);
    }
  }
  return files;
}

bool needs_executable_stack(const fs::path& library) {
  const Mapping file = Mapping::of_file(library.c_str());
  const Elf elf(file.text());
  const auto stack = elf.segment(PT_GNU_STACK);
  return elf && (!stack || (stack->p_flags & PF_X) != 0);
}

}  // namespace

std::string load_nvrtc(int cuda, const fs::path& user) try {
  const std::string remedy = add_wheel_remedy(store::kNvrtc, cuda);
  void* nvrtc = open_for(user, store::kNvrtc, store::kNvrtc.main, {cuda, -1, -1});
  if (nvrtc == nullptr) return text("the server has no libnvrtc.so.", cuda, ". ", remedy);
  const auto version = reinterpret_cast<int (*)(int*, int*)>(dlsym(nvrtc, "nvrtcVersion"));
  int minor = 0;
  if (int major = 0; version != nullptr) version(&major, &minor);
  const std::string builtins = text(store::kNvrtcBuiltins, ".so.", cuda, ".", minor);
  const fs::path folder = loaded_file(text("libnvrtc.so.", cuda)).parent_path();
  for (const fs::path& file : {folder / builtins, fs::path(builtins)}) {
    if (dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr) return {};
  }
  return text("the server's NVRTC in ", folder.string(), " lacks ", builtins, ". ", remedy);
} catch (const Refusal& refusal) {
  return refusal.what();
}

// cuBLAS must not get the system's cuBLASLt, of another release. That one compiles a few of its
// kernels if there is an NVRTC, and does without otherwise.
void prepare_for_cublas(const LibraryRelease& release) {
  dlopen(file_in(release, "libcublasLt").c_str(), RTLD_LAZY | RTLD_LOCAL);
  load_nvrtc(release.major, release.folder);
}

std::string complete_cudnn(const LibraryRelease& release, void* cudnn, const Version& cublas) {
  const std::string title = text("cuDNN ", version_text(release.version()));
  const std::vector<std::string> parts = parts_of_cudnn(release);
  if (parts.empty()) return {};
  for (const std::string& part : parts) open_with_needs(file_in(release, part), title);
  // Later releases have more parts. Whether it needs one of those is for cuDNN to say.
  for (const std::string& name : names_in(release.folder)) {
    const auto part = store::LibraryName::parse(name);
    if (!part || part->family->name != store::kCudnn.name || part->major != release.major) continue;
    dlopen(file_in(release, part->stem).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }

  const auto runtime = reinterpret_cast<std::size_t (*)()>(dlsym(cudnn, "cudnnGetCudartVersion"));
  const int cuda = runtime != nullptr ? static_cast<int>(runtime() / 1000) : release.cuda;
  // Only the precompiled engines and the RNNs use it.
  const bool needs_cublas =
      !loaded_file(text("libcudnn_engines_precompiled.so.", release.major)).empty();
  if (needs_cublas && open_for(release.folder, store::kCublas, "libcublasLt",
                               cublas[0] == cuda ? cublas : Version{cuda, -1, -1}) == nullptr) {
    throw Refusal(lib::Failure::kMissing,
                  text("the server's ", title, " needs libcublasLt.so.", cuda,
                       ", and the server has none. ", add_wheel_remedy(store::kCublas, cuda)));
  }
  const std::string lack = load_nvrtc(cuda, release.folder);
  if (lack.empty()) return {};
  return text(title, " cannot compile kernels, which attention and most fusions need: ", lack);
}

// The builder opens its resources by their files' names, which are not their sonames, and only a
// wheel's TensorRT looks beside itself. So the loader's path must lead there.
void prepare_for_tensorrt(const LibraryRelease& release) {
  if (release.cuda != 0) load_nvrtc(release.cuda, release.folder);
  if (resources_in(release).empty() || !setting("LD_LIBRARY_PATH").starts_with(search_folder())) {
    return;
  }
  const Fd folder(open(release.folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  dup2(folder.get(), kSearchDescriptor);
}

// They are large, and the builder uses few of them, so only those that the loader may refuse are
// loaded here.
std::string builders_lack(const LibraryRelease& release, const std::string& title) {
  const std::vector<fs::path> resources = resources_in(release);
  if (resources.empty() &&
      !store::strings_in(file_in(release, store::kTensorRt.main), kBuilderResource).empty()) {
    return text("the server's ", title, " cannot build engines: ", release.folder.string(),
                " has no ", kBuilderResource, "*.so.", version_text(release.version()), ". ",
                kRemedy);
  }
  for (const fs::path& file : resources) {
    if (access(file.c_str(), R_OK) == 0 && !needs_executable_stack(file)) continue;
    if (dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
      return load_failure(title, dlerror());
    }
  }
  return {};
}

}  // namespace rgpu::worker::libraries
