// Contexts that have part of a device, and the resources that say which part.

#include <cstring>

#include "generated/memory/worker_calls.hpp"
#include "server/worker/api/driver/contexts.hpp"

namespace rgpu::worker {
namespace {

// What the driver has given out. A client can hand back only these, by their numbers.
class Resources : public Part {
 public:
  rgpuDeviceResource give(const CUdevResource& resource) {
    if (resource.type == CU_DEV_RESOURCE_TYPE_INVALID) return {};
    if (resource.type != CU_DEV_RESOURCE_TYPE_SM) throw Rejection{CUDA_ERROR_NOT_SUPPORTED};
    const std::lock_guard lock(mutex_);
    const auto [place, fresh] = numbers_.emplace(as_text(bytes_of(resource)), all_.size() + 1);
    if (fresh) all_.push_back(resource);
    rgpuDeviceResource given{place->second, resource.type, {}};
    std::memcpy(given.processors, &resource.sm,
                std::min(sizeof given.processors, sizeof resource.sm));
    return given;
  }

  // What it never gave becomes a resource of no type, for the driver to reject.
  CUdevResource take(const rgpuDeviceResource& given) {
    const std::lock_guard lock(mutex_);
    const bool known = given.number - 1 < all_.size() && given.type == CU_DEV_RESOURCE_TYPE_SM;
    return known ? all_[given.number - 1] : CUdevResource{};
  }

 private:
  std::mutex mutex_;
  std::vector<CUdevResource> all_;
  std::map<std::string, std::uint64_t> numbers_;
};

// The driver keeps what was made in a green context until the primary one ends, and so do we.
struct Greens : Part {
  void forget(HandleId primary) override {
    std::unique_lock lock(mutex);
    auto ended = by_primary.extract(primary);
    lock.unlock();
    if (ended.empty()) return;
    for (const HandleId context : ended.mapped()) forget_contents(*worker, context);
  }

  std::mutex mutex;
  Worker* worker = nullptr;
  std::map<HandleId, std::vector<HandleId>> by_primary;
};

Resources& resources_of(const Request& request) { return request.worker().parts.get<Resources>(); }

template <class Source>
CUresult get(Request& request, CUresult (*ask)(Source, CUdevResource*, CUdevResourceType),
             Source source, CUdevResourceType type, rgpuDeviceResource* out) {
  CUdevResource resource{};
  check(ask(source, out != nullptr ? &resource : nullptr, type));
  required(out) = resources_of(request).give(resource);
  return CUDA_SUCCESS;
}

}  // namespace

std::vector<HandleId> greens_of(Worker& worker, HandleId primary) {
  auto& greens = worker.parts.get<Greens>();
  const std::lock_guard lock(greens.mutex);
  const auto found = greens.by_primary.find(primary);
  return found != greens.by_primary.end() ? found->second : std::vector<HandleId>();
}

CUresult by_hand::rgpuCreateLimitedContext(Request& request, CUcontext* context,
                                           const CUexecAffinityParam* limits, int count,
                                           unsigned flags, CUdevice device) {
  check(request.driver().cuCtxCreate_v3(context, const_cast<CUexecAffinityParam*>(limits), count,
                                        flags, device));
  CUcontext popped = nullptr;
  return request.driver().cuCtxPopCurrent_v2(&popped);
}

CUresult by_hand::rgpuGetDeviceResource(Request& request, rgpuDeviceResource* resource,
                                        CUdevice device, CUdevResourceType type) {
  return get(request, request.driver().cuDeviceGetDevResource, device, type, resource);
}

CUresult by_hand::rgpuGetContextResource(Request& request, rgpuDeviceResource* resource,
                                         CUcontext context, CUdevResourceType type) {
  return get(request, request.driver().cuCtxGetDevResource, context, type, resource);
}

CUresult by_hand::rgpuGetGreenResource(Request& request, rgpuDeviceResource* resource,
                                       CUgreenCtx green, CUdevResourceType type) {
  return get(request, request.driver().cuGreenCtxGetDevResource, green, type, resource);
}

CUresult by_hand::rgpuSplitResource(Request& request, unsigned* count, rgpuDeviceResource* groups,
                                    rgpuDeviceResource input, rgpuDeviceResource* remaining,
                                    unsigned flags, unsigned least) {
  Resources& resources = resources_of(request);
  const std::size_t room = groups != nullptr && count != nullptr ? *count : 0;
  std::vector<CUdevResource> made(room + 1);
  const CUdevResource whole = resources.take(input);
  CUdevResource rest{};
  check(request.driver().cuDevSmResourceSplitByCount(
      groups != nullptr ? made.data() : nullptr, count, &whole,
      remaining != nullptr ? &rest : nullptr, flags, least));
  for (std::size_t i = 0; i < room; ++i) groups[i] = resources.give(made[i]);
  if (remaining != nullptr) *remaining = resources.give(rest);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuDescribeResources(Request& request, CUdevResourceDesc* description,
                                        const rgpuDeviceResource* resources, unsigned count) {
  std::vector<CUdevResource> own;
  for (unsigned i = 0; resources != nullptr && i < count; ++i) {
    own.push_back(resources_of(request).take(resources[i]));
  }
  return request.driver().cuDevResourceGenerateDesc(description, own.data(), count);
}

CUresult by_hand::rgpuCreateGreenContext(Request& request, CUgreenCtx* green,
                                         CUdevResourceDesc description, CUdevice device,
                                         unsigned flags, cuuint64_t context, cuuint64_t primary) {
  const Driver& driver = request.driver();
  check(driver.cuGreenCtxCreate(&required(green), description, device, flags));
  CUcontext converted = nullptr;
  if (const CUresult result = driver.cuCtxFromGreenCtx(&converted, *green)) {
    driver.cuGreenCtxDestroy(*green);
    return result;
  }
  request.worker().handles.bind(context, Kind::kContext, converted, 0, 0);
  auto& greens = request.worker().parts.get<Greens>();
  const std::lock_guard lock(greens.mutex);
  if (greens.worker == nullptr) greens.worker = &request.worker();
  greens.by_primary[primary].push_back(context);
  return CUDA_SUCCESS;
}

// The context's id is bound to nothing rather than erased, which would erase its contents.
CUresult by_hand::rgpuDestroyGreenContext(Request& request, CUgreenCtx green) {
  Worker& worker = request.worker();
  CUcontext converted = nullptr;
  check(request.driver().cuCtxFromGreenCtx(&converted, green));
  const HandleId context = worker.handles.known_id(Kind::kContext, converted);
  check(request.driver().cuGreenCtxDestroy(green));
  if (context != 0) worker.handles.bind(context, Kind::kContext, nullptr, 0, 0);
  ++worker.context_changes;
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
