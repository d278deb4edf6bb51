// Modules, libraries and links: code that arrives in pieces, with options for the compiler.

#include "generated/kernels/worker_calls.hpp"
#include "generated/worker_calls.hpp"
#include "proto/api/driver/image.hpp"
#include "proto/api/driver/untyped_values.hpp"
#include "server/worker/api/driver/kernels/functions.hpp"
#include "server/worker/api/driver/kernels/jit_options.hpp"
#include "server/worker/api/driver/kernels/used_kernels.hpp"
#include "server/worker/api/driver/memory/mirrors.hpp"

namespace rgpu::worker {
namespace {

// Two reports must fit one reply.
constexpr std::size_t kMaxLinkLog = kMaxJitLog / 2;

// The driver uses the options of a link or a library for as long as that lives.
class KeptOptions : public Part {
 public:
  void keep(const void* handle, std::shared_ptr<JitOptions> options) {
    const std::lock_guard lock(mutex_);
    options_[handle] = std::move(options);
  }

  std::shared_ptr<JitOptions> find(const void* handle) {
    const std::lock_guard lock(mutex_);
    const auto found = options_.find(handle);
    return found != options_.end() ? found->second : nullptr;
  }

  // The driver may give the handle to another lane as soon as `end` has ended its object.
  CUresult drop(const void* handle, const std::function<CUresult()>& end) {
    const auto options = find(handle);
    check(end());
    const std::lock_guard lock(mutex_);
    if (const auto found = options_.find(handle);
        found != options_.end() && found->second == options)
      options_.erase(found);
    return CUDA_SUCCESS;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, std::shared_ptr<JitOptions>> options_;
};

KeptOptions& kept(Request& request) { return request.worker().parts.get<KeptOptions>(); }

Buffer take_image(Request& request, std::size_t offset, rgpuBytes last) {
  if (offset != 0 && request.lane().image.empty()) throw Rejection{CUDA_ERROR_FILE_NOT_FOUND};
  by_hand::rgpuStageImage(request, offset, last);
  return std::exchange(request.lane().image, {});
}

rgpuBytes report_of(Request& request, const JitOptions* options) {
  Buffer& out = request.lane().outputs;
  if (options != nullptr) options->report(out);
  return {out.data(), out.size()};
}

}  // namespace

CUresult by_hand::rgpuStageImage(Request& request, size_t offset, rgpuBytes piece) {
  Buffer& image = request.lane().image;
  if (offset == 0) {
    image.clear();
    request.lane().image_digest.reset();
  }
  if (offset != image.size() || offset + piece.size > kMaxImageBytes) {
    throw ProtocolError("a piece of a module image is out of place, or the image is over 2 GiB");
  }
  image.append(bytes_at(piece.data, piece.size));
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuFetch(Request& request, size_t offset, rgpuBytes* piece) {
  LaneState& lane = request.lane();
  if (offset > lane.image.size()) throw ProtocolError("bytes are fetched that no call has left");
  const std::size_t size = std::min(kMaxCommand, lane.image.size() - offset);
  lane.outputs.append(lane.image.bytes().subspan(offset, size));
  if (offset + size == lane.image.size()) lane.image = {};
  *piece = {lane.outputs.data(), size};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuLoadModule(Request& request, CUmodule* module, size_t offset, rgpuBytes piece,
                                 rgpuBytes options, rgpuBytes* results, rgpuBytes* info_log,
                                 rgpuBytes* error_log) {
  const Driver& driver = request.driver();
  Buffer image = take_image(request, offset, piece);
  if (!is_whole_image(image.bytes())) return CUDA_ERROR_INVALID_IMAGE;
  JitOptions jit(options, kMaxJitLog);
  const CUresult result = jit.count() == 0
                              ? driver.cuModuleLoadData(&required(module), image.data())
                              : driver.cuModuleLoadDataEx(&required(module), image.data(),
                                                          jit.count(), jit.names(), jit.values());
  const rgpuBytes report = report_of(request, &jit);
  Reader parts(bytes_at(report.data, report.size));
  for (rgpuBytes* output : {results, info_log, error_log}) {
    const Bytes part = parts.take_sized();
    *output = {part.data(), part.size()};
  }
  return result;
}

CUresult by_hand::rgpuLoadLibrary(Request& request, CUlibrary* library, size_t offset,
                                  rgpuBytes piece, rgpuBytes options, int describes_used,
                                  rgpuBytes* report, rgpuBytes* described) {
  Buffer image = take_image(request, offset, piece);
  if (!is_whole_image(image.bytes())) return CUDA_ERROR_INVALID_IMAGE;
  const auto jit = std::make_shared<JitOptions>(options, kMaxJitLog);
  const CUresult result =
      request.driver().cuLibraryLoadData(&required(library), image.data(), jit->names(),
                                         jit->values(), jit->count(), nullptr, nullptr, 0);
  *report = report_of(request, jit.get());
  if (result != CUDA_SUCCESS) return result;
  kept(request).keep(*library, jit);
  std::optional<Digest> digest = std::exchange(request.lane().image_digest, std::nullopt);
  if (!digest && describes_used != 0) digest = keep_for_its_kernels(image.bytes());
  if (!digest) return CUDA_SUCCESS;

  const HandleId id = request.identify(*library);
  Buffer& out = request.lane().outputs;
  for (const std::string& name : note_library(request.worker(), id, *digest)) {
    CUkernel kernel = nullptr;
    if (describes_used != 0 && out.size() < kMaxArrayBytes &&
        request.driver().cuLibraryGetKernel(&kernel, *library, name.c_str()) == CUDA_SUCCESS)
      describe_kernel(request, kernel, id, name, out);
  }
  report->data = out.data();
  *described = {out.data() + report->size, out.size() - report->size};
  return CUDA_SUCCESS;
}

CUresult by_hand::cuLibraryUnload(Request& request, CUlibrary library) {
  forget_library(request.worker(), request.subject());
  return kept(request).drop(library, [&] {
    return unload_with_mirrors(request, [&] { return request.driver().cuLibraryUnload(library); });
  });
}

CUresult by_hand::rgpuLinkCreate(Request& request, CUlinkState* state, rgpuBytes options,
                                 rgpuBytes* report) {
  const auto jit = std::make_shared<JitOptions>(options, kMaxLinkLog);
  const CUresult result =
      request.driver().cuLinkCreate_v2(jit->count(), jit->names(), jit->values(), state);
  *report = report_of(request, jit.get());
  if (result == CUDA_SUCCESS && state != nullptr) kept(request).keep(*state, jit);
  return result;
}

CUresult by_hand::rgpuLinkAdd(Request& request, CUlinkState state, CUjitInputType type,
                              size_t offset, rgpuBytes piece, const char* name, rgpuBytes options,
                              rgpuBytes* report, rgpuBytes* own_report) {
  Buffer input = take_image(request, offset, piece);
  const std::size_t size = input.size();
  input.put('\0');  // the driver reads text up to one, whatever its size
  if (size != 0 && !is_whole_image(input.bytes())) return CUDA_ERROR_INVALID_IMAGE;
  JitOptions own(options, kMaxLinkLog);
  const CUresult result = request.driver().cuLinkAddData_v2(state, type, input.data(), size, name,
                                                            own.count(), own.names(), own.values());
  const std::size_t split = report_of(request, kept(request).find(state).get()).size;
  const rgpuBytes both = report_of(request, &own);
  *report = {both.data, split};
  *own_report = {static_cast<const std::byte*>(both.data) + split, both.size - split};
  return result;
}

CUresult by_hand::rgpuLinkComplete(Request& request, CUlinkState state, size_t* size,
                                   rgpuBytes* report) {
  void* image = nullptr;
  const CUresult result = request.driver().cuLinkComplete(state, &image, &required(size));
  *report = report_of(request, kept(request).find(state).get());
  request.lane().image.clear();
  if (result == CUDA_SUCCESS) request.lane().image.append(bytes_at(image, *size));
  return result;
}

CUresult by_hand::cuLinkDestroy(Request& request, CUlinkState state) {
  return kept(request).drop(state, [&] { return request.driver().cuLinkDestroy(state); });
}

}  // namespace rgpu::worker
