#include "shim/driver/kernels/images.hpp"

#include "client/call/entry.hpp"
#include "client/memory/content.hpp"
#include "generated/kernels/shim_calls.hpp"
#include "generated/shim_calls.hpp"
#include "proto/api/driver/image.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/variables.hpp"
#include "shim/driver/kernels/narrow_fatbin.hpp"

namespace rgpu::shim {
namespace {

// Empty if a device's rules are not those that narrow_fatbin() knows.
std::vector<Target> targets_of(Call& call) {
  std::vector<Target> targets;
  const bool wants_ptx = is_switched_on("CUDA_FORCE_PTX_JIT") || is_switched_on("CUDA_FORCE_JIT");
  for (CUdevice device = 0; call.session().device(device) != nullptr; ++device) {
    std::array<char, 256> name{};
    if (remote::cuDeviceGetName(call, name.data(), name.size(), device) != CUDA_SUCCESS) return {};
    const auto& attributes = call.session().device(device)->attributes;
    if (attributes.at(CU_DEVICE_ATTRIBUTE_INTEGRATED).value != 0) return {};
    const int major = attributes.at(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR).value;
    const int minor = attributes.at(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR).value;
    targets.push_back({static_cast<unsigned>(10 * major + minor),
                       wants_ptx || name.data() == std::string_view(kCpuDeviceName)});
  }
  return targets;
}

// A kernel prints through `vprintf`. A fatbin's entries come from one source, so any that is not
// compressed speaks for the others.
bool may_print(Bytes image) {
  constexpr std::size_t kLargestSearched = 16 << 20;
  const auto has = [](Bytes bytes, std::string_view word) {
    return memmem(bytes.data(), bytes.size(), word.data(), word.size()) != nullptr;
  };
  if (image.size() > kLargestSearched || has(image, "vprintf")) return true;
  return image.size() >= sizeof(FatbinHeader) && image_kind(image.data()) == ImageKind::kFatbin &&
         std::ranges::none_of(fatbin_entries(image), is_plain);
}

}  // namespace

CUresult read_image(Call& call, const char* path, Buffer& contents) RGPU_UNCHECKED {
  const Uncancellable uncancellable;
  const Unlocked unlocked(call.lock());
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

CUresult stage_image(Call& call, Bytes image, LastPiece& last) {
  if (image.size() > kImagePiece) {
    last.offset = image.size();
    return stage_content(call, image, "a module", Packing::kLikely);
  }
  last.bytes = {image.data(), image.size()};
  return CUDA_SUCCESS;
}

// Options may tell the driver to choose otherwise.
CUresult load_module(Call& call, Bytes image, const JitOptions& options,
                     const std::function<CUresult(const LastPiece&)>& load) {
  Buffer narrowed;
  if (call.shortcuts().allow(Shortcut::kOther) && options.encoded().size == 0 &&
      image.size() > kImagePiece && image_kind(image.data()) == ImageKind::kFatbin) {
    narrowed = narrow_fatbin(image, targets_of(call));
  }
  if (!narrowed.empty()) image = narrowed.bytes();
  call.session().may_print = call.session().may_print || may_print(image);
  if (expect_cached(call, image)) {
    const CUresult result = load({image.size()});
    if (result != CUDA_ERROR_FILE_NOT_FOUND) return result;
  }
  LastPiece last;
  if (const CUresult result = stage_image(call, image, last)) return result;
  return load(last);
}

CUresult fetch(Call& call, std::size_t size, Buffer& contents) {
  for (contents.clear(); contents.size() < size;) {
    rgpuBytes piece{};
    if (const CUresult result = remote::rgpuFetch(call, contents.size(), &piece)) return result;
    if (piece.size == 0) throw ProtocolError("the worker has fewer bytes than it announced");
    contents.append(bytes_at(piece.data, piece.size));
  }
  return CUDA_SUCCESS;
}

std::string ptx_version(Bytes image) {
  if (image.size() < sizeof(FatbinHeader)) return {};
  if (image_kind(image.data()) == ImageKind::kFatbin) {
    for (const FatbinEntry& entry : fatbin_entries(image)) {
      const FatbinEntryHeader& header = entry.header;
      if (header.kind == FatbinEntryHeader::kPtx)
        return text(header.code_major, ".", header.code_minor);
    }
    return {};
  }
  constexpr std::string_view kDirective = ".version ";
  const auto at = as_text(image).find(kDirective);
  if (at == std::string_view::npos) return {};
  const std::string_view version = as_text(image).substr(at + kDirective.size(), 8);
  return std::string(version.substr(0, version.find_first_not_of("0123456789.")));
}

CUresult explain_ptx(CUresult result, std::string_view version) {
  if (result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION) return result;
  int driver = 0;
  by_hand::cuDriverGetVersion(&driver);
  say_once(
      text("a module's PTX", version.empty() ? "" : " ", version,
           " is too new for the server's driver, which is of CUDA ", driver / 1000, ".",
           driver % 1000 / 10,
           ". Upgrade that driver, or build with an older toolkit, or build a cubin for its GPU"));
  return result;
}

}  // namespace rgpu::shim
