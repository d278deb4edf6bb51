// What the driver knows of functions and kernels.

#include "server/worker/api/driver/kernels/functions.hpp"

#include "generated/kernels/worker_calls.hpp"
#include "generated/worker_calls.hpp"
#include "server/worker/api/driver/kernels/used_kernels.hpp"

namespace rgpu::worker {
namespace {

// The driver has no count of parameters before CUDA 13.2; the index past the last is invalid.
template <class Handle>
std::optional<std::vector<rgpuParameter>> list_parameters(CUresult (*ask)(Handle, size_t, size_t*,
                                                                          size_t*),
                                                          Handle handle) {
  for (std::vector<rgpuParameter> layout; layout.size() < kMaxArrayBytes / sizeof(rgpuParameter);) {
    std::size_t offset = 0;
    std::size_t size = 0;
    const CUresult result = ask(handle, layout.size(), &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) return layout;
    if (result == CUDA_ERROR_NOT_SUPPORTED) return std::nullopt;
    check(result);
    layout.push_back({static_cast<cuuint32_t>(offset), static_cast<cuuint32_t>(size)});
  }
  throw Rejection{CUDA_ERROR_UNKNOWN};
}

// No attribute says whether a block's shape is compiled in, as with `.reqntid`. But the driver
// checks a kernel node as it does a launch, and so then refuses one with a single thread.
bool takes_any_block(const Driver& driver, CUfunction function,
                     const std::vector<rgpuParameter>& layout) {
  std::vector<std::byte> zeros(
      layout.empty() ? 0 : std::size_t{layout.back().offset} + layout.back().size);
  std::vector<void*> each(layout.size(), zeros.data());
  const CUDA_KERNEL_NODE_PARAMS_v2 launch{function, 1, 1,           1,       1,       1,
                                          1,        0, each.data(), nullptr, nullptr, nullptr};
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  if (driver.cuGraphCreate(&graph, 0) != CUDA_SUCCESS) return false;
  const CUresult result = driver.cuGraphAddKernelNode_v2(&node, graph, nullptr, 0, &launch);
  driver.cuGraphDestroy(graph);
  return result == CUDA_SUCCESS;
}

std::vector<rgpuParameter> describe(const Driver& driver, CUfunction function,
                                    rgpuFunctionFacts& facts) {
  const auto layout = layout_of(driver, function);
  facts.knows_parameters = layout.has_value();
  for (int which = 0; auto& [result, value] : facts.attributes) {
    result =
        driver.cuFuncGetAttribute(&value, static_cast<CUfunction_attribute>(which++), function);
  }
  facts.needs_clusters = facts.attributes[CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH].value;
  facts.takes_any_block = layout && takes_any_block(driver, function, *layout);
  return layout.value_or(std::vector<rgpuParameter>());
}

void describe(Request& request, CUfunction function, rgpuFunctionFacts& facts,
              rgpuBytes& parameters) {
  const std::vector<rgpuParameter> layout = describe(request.driver(), function, facts);
  Buffer& out = request.lane().outputs;
  out.append(std::as_bytes(std::span(layout)));
  parameters = {out.data(), out.size()};
}

rgpuBytes name_bytes(const char* name) {
  return {name, name != nullptr ? strnlen(name, kMaxArrayBytes) : 0};
}

}  // namespace

std::optional<std::vector<rgpuParameter>> layout_of(const Driver& driver, CUfunction function) {
  return list_parameters(driver.cuFuncGetParamInfo, function);
}

std::optional<std::vector<rgpuParameter>> layout_of(const Driver& driver, CUkernel kernel) {
  return list_parameters(driver.cuKernelGetParamInfo, kernel);
}

// A name is never used again, so a layout cannot go stale.
Parameters::Parameters(Request& request, CUfunction function, rgpuBytes packed)
    : size_(packed.size) {
  constexpr std::size_t kMostLayouts = 1 << 16;
  if (size_ == 0 || function == nullptr) return;
  LaneState& lane = request.lane();
  lane.outputs.append(bytes_at(packed.data, size_));  // where they are aligned
  words_[1] = lane.outputs.data();
  auto known = lane.layouts.find(request.subject());
  if (known == lane.layouts.end()) {
    if (lane.layouts.size() == kMostLayouts) lane.layouts.clear();
    auto layout = layout_of(request.driver(), function).value_or(std::vector<rgpuParameter>());
    known = lane.layouts.emplace(request.subject(), std::move(layout)).first;
  }
  const std::vector<rgpuParameter>& layout = known->second;
  if (layout.empty() || std::size_t{layout.back().offset} + layout.back().size != size_) return;
  lane.parameters.clear();
  for (const rgpuParameter& parameter : layout)
    lane.parameters.push_back(lane.outputs.data() + parameter.offset);
  each_ = lane.parameters.data();
}

CUresult by_hand::rgpuGetFunction(Request& request, CUfunction* function, CUmodule module,
                                  const char* name, rgpuFunctionFacts* facts,
                                  rgpuBytes* parameters) {
  check(rgpuFindFunction(request, function, module, name));
  describe(request, *function, required(facts), *parameters);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuFindFunction(Request& request, CUfunction* function, CUmodule module,
                                   const char* name) {
  return request.driver().cuModuleGetFunction(&required(function), module, &required(name));
}

CUresult by_hand::rgpuDescribeFunction(Request& request, CUfunction* function, CUfunction given,
                                       rgpuFunctionFacts* facts, rgpuBytes* parameters,
                                       rgpuBytes* name) {
  const Driver& driver = request.driver();
  required(function) = given;
  if (request.worker().handles.find(request.subject(), Kind::kKernel) != nullptr) {
    check(driver.cuKernelGetFunction(function, reinterpret_cast<CUkernel>(given)));
  }
  describe(request, *function, required(facts), *parameters);
  const char* symbol = nullptr;
  driver.cuFuncGetName(&symbol, *function);
  if (symbol != nullptr)
    note_used_kernel(request.worker(), request.worker().handles.owner_of(request.subject()),
                     symbol);
  *name = name_bytes(symbol);
  return CUDA_SUCCESS;
}

void describe_kernel(Request& request, CUkernel kernel, HandleId library, std::string_view name,
                     Buffer& out) {
  CUfunction function = nullptr;
  if (request.driver().cuKernelGetFunction(&function, kernel) != CUDA_SUCCESS) return;
  rgpuDescribedKernel described{};
  std::vector<rgpuParameter> layout;
  try {
    layout = describe(request.driver(), function, described.facts);
  } catch (const Rejection&) {
    return;  // the program gets that if it uses the kernel
  }
  described.kernel = request.identify(kernel, library);
  described.function = request.identify(function, described.kernel);
  out.put(described);
  out.put_sized(bytes_at(name.data(), name.size()));
  out.put_sized(std::as_bytes(std::span(layout)));
}

CUresult by_hand::rgpuGetDescribedKernel(Request& request, CUkernel* kernel, CUlibrary library,
                                         const char* name, rgpuBytes* described) {
  check(request.driver().cuLibraryGetKernel(&required(kernel), library, &required(name)));
  Buffer& out = request.lane().outputs;
  describe_kernel(request, *kernel, request.subject(), name, out);
  *described = {out.data(), out.size()};
  if (!out.empty()) note_used_kernel(request.worker(), request.subject(), name);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuGetKernelName(Request& request, CUkernel kernel, rgpuBytes* name) {
  const char* symbol = nullptr;
  check(request.driver().cuKernelGetName(&symbol, kernel));
  *name = name_bytes(symbol);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuGetUnifiedFunction(Request& request, cuuint64_t* address, CUlibrary library,
                                         const char* symbol) {
  void* function = nullptr;
  check(request.driver().cuLibraryGetUnifiedFunction(&function, library, symbol));
  required(address) = id_of(function);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuSuggestBlock(Request& request, int* grid, int* block, CUfunction function,
                                   const cuuint64_t* sizes, size_t count, size_t shared_bytes,
                                   int limit, unsigned flags) {
  static thread_local std::span<const cuuint64_t> table;
  table = {sizes, sizes != nullptr ? count : 0};
  const CUoccupancyB2DSize look_up = [](int threads) -> std::size_t {
    return table[std::min<std::size_t>(std::max(threads - 1, 0) / 32, table.size() - 1)];
  };
  return request.driver().cuOccupancyMaxPotentialBlockSizeWithFlags(
      grid, block, function, table.empty() ? nullptr : look_up, shared_bytes, limit, flags);
}

}  // namespace rgpu::worker
