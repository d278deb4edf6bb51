// Module images, JIT options and the layout of kernel parameters.

#include "proto/image.hpp"
#include "proto/untyped_values.hpp"
#include "server/worker/request.hpp"

namespace rgpu::worker {
namespace {

// The client's options as the driver takes them, with log buffers of our own.
class JitOptions {
 public:
  CUresult decode(rgpuBytes encoded) {
    for (Reader options(bytes_at(encoded.data, encoded.size)); !options.done();) {
      const auto option = options.get<rgpuJitOption>();
      const JitValue kind = jit_value(option.option);
      if ((kind != JitValue::kNumber && kind != JitValue::kLog) ||
          names_.size() == kMaxJitOptions) {
        return CUDA_ERROR_INVALID_VALUE;
      }
      names_.push_back(static_cast<CUjit_option>(option.option));
      values_.push_back(reinterpret_cast<void*>(option.value));
    }
    attach(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, info_log_);
    attach(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, error_log_);
    return CUDA_SUCCESS;
  }

  CUresult load(const Driver& driver, CUmodule* module, const void* image) {
    if (names_.empty()) return driver.cuModuleLoadData(module, image);
    return driver.cuModuleLoadDataEx(module, image, names_.size(), names_.data(), values_.data());
  }

  void encode(Buffer& out, rgpuBytes& results, rgpuBytes& info_log, rgpuBytes& error_log) const {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const bool number = jit_value(names_[i]) == JitValue::kNumber;
      out.put(rgpuJitOption{names_[i], number ? name_of(values_[i]) : 0});
    }
    const std::size_t results_end = out.size();
    out.append(written(info_log_));
    const std::size_t info_end = out.size();
    out.append(written(error_log_));
    results = {out.data(), results_end};
    info_log = {out.data() + results_end, info_end - results_end};
    error_log = {out.data() + info_end, out.size() - info_end};
  }

 private:
  // However often an option is repeated, no size exceeds the buffer.
  void attach(CUjit_option buffer_option, CUjit_option size_option, std::vector<char>& log) {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (names_[i] == size_option) {
        const std::size_t size = static_cast<unsigned>(name_of(values_[i]));
        values_[i] = reinterpret_cast<void*>(std::min(size, kMaxJitLog));
      } else if (names_[i] == buffer_option && values_[i] != nullptr) {
        log.resize(kMaxJitLog + 1);
        values_[i] = log.data();
      }
    }
  }

  static Bytes written(const std::vector<char>& log) {
    return log.empty() ? Bytes() : bytes_at(log.data(), std::strlen(log.data()) + 1);
  }

  std::vector<CUjit_option> names_;
  std::vector<void*> values_;
  std::vector<char> info_log_;
  std::vector<char> error_log_;
};

}  // namespace

CUresult by_hand::rgpuStageImage(Request& request, size_t offset, rgpuBytes piece) {
  Buffer& image = request.lane().image;
  if (offset == 0) image.clear();
  if (offset != image.size() || offset + piece.size > kMaxImageBytes) {
    throw ProtocolError("a piece of a module image is out of place, or the image is over 2 GiB");
  }
  image.append(bytes_at(piece.data, piece.size));
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuLoadModule(Request& request, CUmodule* module, size_t offset, rgpuBytes piece,
                                 rgpuBytes options, rgpuBytes* results, rgpuBytes* info_log,
                                 rgpuBytes* error_log) {
  rgpuStageImage(request, offset, piece);
  Buffer image = std::exchange(request.lane().image, {});
  if (!is_whole_image(image.bytes())) return CUDA_ERROR_INVALID_IMAGE;
  JitOptions jit;
  if (const CUresult result = jit.decode(options)) return result;
  const CUresult result = jit.load(request.driver(), &required(module), image.data());
  jit.encode(request.lane().outputs, *results, *info_log, *error_log);
  return result;
}

CUresult by_hand::rgpuGetFunction(Request& request, CUfunction* function, CUmodule module,
                                  const char* name, rgpuFunctionFacts* facts,
                                  rgpuBytes* parameters) {
  const Driver& driver = request.driver();
  if (const CUresult result =
          driver.cuModuleGetFunction(&required(function), module, &required(name))) {
    return result;
  }
  // The driver has no count of parameters before CUDA 13.2; the index past the last is invalid.
  Buffer& layout = request.lane().outputs;
  CUresult end = CUDA_SUCCESS;
  for (std::size_t index = 0; end == CUDA_SUCCESS && layout.size() < kMaxCommand; ++index) {
    std::size_t offset = 0;
    std::size_t size = 0;
    if ((end = driver.cuFuncGetParamInfo(*function, index, &offset, &size)) == CUDA_SUCCESS) {
      layout.put(rgpuParameter{static_cast<cuuint32_t>(offset), static_cast<cuuint32_t>(size)});
    }
  }
  if (end != CUDA_ERROR_INVALID_VALUE && end != CUDA_ERROR_NOT_SUPPORTED)
    return end != CUDA_SUCCESS ? end : CUDA_ERROR_UNKNOWN;
  *parameters = {layout.data(), layout.size()};
  required(facts).knows_parameters = end == CUDA_ERROR_INVALID_VALUE;
  driver.cuFuncGetAttribute(&facts->needs_clusters, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
                            *function);
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
