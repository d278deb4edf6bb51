// Loading modules. Files are read here: the worker opens no path that a client names.

#include "generated/shim_calls.hpp"
#include "proto/fd.hpp"
#include "proto/image.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"
#include "proto/untyped_values.hpp"
#include "shim/driver/entry.hpp"

namespace rgpu::shim {
namespace {

constexpr std::size_t kImagePiece = 256 << 10;

// The program's two option arrays.
struct JitOptions {
  std::span<const CUjit_option> names;
  std::span<void*> values;

  void** find(CUjit_option name) const {
    const auto found = std::find(names.rbegin(), names.rend(), name);
    return found == names.rend() ? nullptr : &values[names.rend() - found - 1];
  }

  void give_log(CUjit_option buffer_option, CUjit_option size_option, rgpuBytes log) const {
    void** buffer = find(buffer_option);
    void** size = find(size_option);
    if (buffer == nullptr || *buffer == nullptr || size == nullptr || log.size == 0) return;
    const std::size_t capacity = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(*size));
    std::memcpy(*buffer, log.data, std::min(log.size, capacity));
  }

  // Only what the driver changed is written, as the rest may be read-only.
  void give_results(std::span<const rgpuJitOption> sent, rgpuBytes results) const {
    Reader changed(bytes_at(results.data, results.size));
    for (std::size_t i = 0; i < sent.size() && !changed.done(); ++i) {
      const cuuint64_t value = changed.get<rgpuJitOption>().value;
      if (value != sent[i].value && jit_value(sent[i].option) == JitValue::kNumber) {
        values[i] = reinterpret_cast<void*>(value);
      }
    }
  }
};

void explain_new_ptx(Bytes image) {
  constexpr std::string_view kDirective = ".version ";
  std::string_view release;
  const std::string_view source = as_text(image);
  if (const auto at = source.find(kDirective); at != std::string_view::npos) {
    release = source.substr(at + kDirective.size(), 8);
    release = release.substr(0, release.find_first_not_of("0123456789."));
  }
  int driver = 0;
  by_hand::cuDriverGetVersion(&driver);
  say_once(
      text("a module's PTX", release.empty() ? "" : " ", release,
           " is too new for the server's driver, which is of CUDA ", driver / 1000, ".",
           driver % 1000 / 10,
           ". Upgrade that driver, or build with an older toolkit, or build a cubin for its GPU"));
}

CUresult load(Call& call, CUmodule* module, Bytes image, const JitOptions& options) {
  std::vector<rgpuJitOption> encoded;
  for (std::size_t i = 0; i < options.names.size(); ++i) {
    const auto value = reinterpret_cast<cuuint64_t>(options.values[i]);
    const JitValue kind = jit_value(options.names[i]);
    if (kind == JitValue::kPointer) {
      return call.refuse("JIT options that name symbols are not served yet");
    }
    encoded.push_back({options.names[i], kind == JitValue::kLog ? value != 0 : value});
  }

  std::size_t offset = 0;
  for (; image.size() - offset > kImagePiece; offset += kImagePiece) {
    if (const CUresult result =
            remote::rgpuStageImage(call, offset, {&image[offset], kImagePiece})) {
      return result;
    }
  }
  rgpuBytes results{};
  rgpuBytes info_log{};
  rgpuBytes error_log{};
  const CUresult result = remote::rgpuLoadModule(
      call, module, offset, {image.data() + offset, image.size() - offset},
      {encoded.data(), encoded.size() * sizeof(rgpuJitOption)}, &results, &info_log, &error_log);
  options.give_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, info_log);
  options.give_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, error_log);
  options.give_results(encoded, results);
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) explain_new_ptx(image);
  return result;
}

// Appends a NUL, which PTX needs and other images ignore.
CUresult read_file(const char* path, Buffer& contents) {
  const Uncancellable uncancellable;
  const Fd file(open(path, O_RDONLY | O_CLOEXEC));
  if (!file) return CUDA_ERROR_FILE_NOT_FOUND;
  std::vector<std::byte> piece(kImagePiece);
  for (ssize_t count = 0; (count = read(file.get(), piece.data(), piece.size())) != 0;) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return CUDA_ERROR_FILE_NOT_FOUND;
    if (contents.size() + count >= kMaxImageBytes) return CUDA_ERROR_INVALID_IMAGE;
    contents.append(bytes_at(piece.data(), count));
  }
  contents.put('\0');
  return CUDA_SUCCESS;
}

}  // namespace

CUresult by_hand::cuModuleLoad(Call& call, CUmodule* module, const char* fname) {
  if (const CUresult result = call.check_context()) return result;
  if (module == nullptr || fname == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Buffer contents;
  {
    const client::Unlocked unlocked(call.lock());
    if (const CUresult result = read_file(fname, contents)) return result;
  }
  return load(call, module, contents.bytes(), {});
}

CUresult by_hand::cuModuleLoadData(Call& call, CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(call, module, image, 0, nullptr, nullptr);
}

CUresult by_hand::cuModuleLoadDataEx(Call& call, CUmodule* module, const void* image,
                                     unsigned int numOptions, CUjit_option* options,
                                     void** optionValues) {
  if (const CUresult result = call.check_context()) return result;
  if (module == nullptr || image == nullptr || numOptions > kMaxJitOptions ||
      (numOptions != 0 && (options == nullptr || optionValues == nullptr))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto bytes = image_bytes(image);
  if (!bytes) return CUDA_ERROR_INVALID_IMAGE;
  return load(call, module, *bytes, {{options, numOptions}, {optionValues, numOptions}});
}

}  // namespace rgpu::shim
