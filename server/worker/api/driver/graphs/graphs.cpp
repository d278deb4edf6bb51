// Graphs as a whole, user objects, and stream capture.

#include <sys/mman.h>

#include "generated/graphs/worker_calls.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/text.hpp"
#include "server/worker/api/driver/graphs/nodes.hpp"

namespace rgpu::worker {
namespace {

struct UserObject {
  Worker& worker;
  HandleId id;
  cuuint64_t function;

  static void destroy(void* own) {
    const std::unique_ptr<UserObject> object(static_cast<UserObject*>(own));
    object->worker.handles.erase(object->id);
    object->worker.host_calls.call_client(object->function);
  }
};

// The client's id for each of the driver's.
struct CaptureIds : Part {
  std::mutex mutex;
  std::map<cuuint64_t, cuuint64_t> clients;
};

void keep_capture_id(Request& request, CUstream stream, cuuint64_t id, cuuint64_t oldest) {
  CUstreamCaptureStatus status{};
  cuuint64_t drivers = 0;
  request.driver().cuStreamGetCaptureInfo_v3(stream, &status, &drivers, nullptr, nullptr, nullptr,
                                             nullptr);
  auto& ids = request.worker().parts.get<CaptureIds>();
  const std::lock_guard lock(ids.mutex);
  std::erase_if(ids.clients, [oldest](const auto& entry) { return entry.second < oldest; });
  ids.clients[drivers] = id;
}

// A capture that a library has begun keeps the driver's id.
cuuint64_t clients_capture_id(Request& request, cuuint64_t drivers) {
  auto& ids = request.worker().parts.get<CaptureIds>();
  const std::lock_guard lock(ids.mutex);
  const auto found = ids.clients.find(drivers);
  return found != ids.clients.end() ? found->second : drivers;
}

}  // namespace

// The driver writes only to a path, so it is given that of a file in memory.
CUresult by_hand::rgpuDescribeGraph(Request& request, size_t* size, CUgraph graph, unsigned flags) {
  const Fd file(memfd_create("rgpu-graph", MFD_CLOEXEC));
  if (!file) return CUDA_ERROR_OPERATING_SYSTEM;
  check(request.driver().cuGraphDebugDotPrint(graph, text("/proc/self/fd/", file.get()).c_str(),
                                              flags));
  const off_t length = lseek(file.get(), 0, SEEK_END);
  Buffer& words = request.lane().image = {};
  if (length < 0 || pread(file.get(), words.extend(length).data(), length, 0) != length)
    return CUDA_ERROR_OPERATING_SYSTEM;
  required(size) = words.size();
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuGetGraphMemory(Request& request, cuuint64_t* value, CUdevice device,
                                     CUgraphMem_attribute attribute) {
  return request.driver().cuDeviceGetGraphMemAttribute(device, attribute, value);
}

CUresult by_hand::rgpuSetGraphMemory(Request& request, cuuint64_t value, CUdevice device,
                                     CUgraphMem_attribute attribute) {
  return request.driver().cuDeviceSetGraphMemAttribute(device, attribute, &value);
}

CUresult by_hand::rgpuCreateUserObject(Request& request, CUuserObject* object, cuuint64_t function,
                                       unsigned references, unsigned flags) {
  auto* own = new UserObject{request.worker(), request.created(), function};
  const CUresult result =
      request.driver().cuUserObjectCreate(object, own, UserObject::destroy, references, flags);
  if (result != CUDA_SUCCESS) delete own;
  return result;
}

CUresult by_hand::rgpuCaptureHostCall(Request& request, CUstream stream, cuuint64_t function) {
  return request.driver().cuLaunchHostFunc(stream, client_caller(request.worker()),
                                           as_handle<void*>(function));
}

CUresult by_hand::rgpuBeginCapture(Request& request, CUstream stream, CUgraph graph,
                                   const CUgraphNode* dependencies, const CUgraphEdgeData* edges,
                                   size_t count, CUstreamCaptureMode mode, cuuint64_t id,
                                   cuuint64_t oldest) {
  const Driver& driver = request.driver();
  request.worker().has_captured = true;
  request.worker().event_timer.note_capture(request.serial());
  check(graph == nullptr
            ? driver.cuStreamBeginCapture_v2(stream, mode)
            : driver.cuStreamBeginCaptureToGraph(stream, graph, dependencies, edges, count, mode));
  keep_capture_id(request, stream, id, oldest);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuEndCapture(Request& request, CUstream stream, CUgraph* graph) {
  return request.driver().cuStreamEndCapture(stream, graph);
}

CUresult by_hand::rgpuSetCaptureMode(Request& request, CUstreamCaptureMode mode) {
  return request.driver().cuThreadExchangeStreamCaptureMode(&mode);
}

CUresult by_hand::rgpuGetCapture(Request& request, CUstream stream, CUstreamCaptureStatus* status,
                                 cuuint64_t* id, CUgraph* graph, int detail,
                                 rgpuBytes* dependencies) {
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  check(request.driver().cuStreamGetCaptureInfo_v3(stream, &required(status), id, &required(graph),
                                                   detail > 0 ? &nodes : nullptr,
                                                   detail > 1 ? &edges : nullptr, &count));
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) *graph = nullptr;
  if (*graph == nullptr) return CUDA_SUCCESS;
  if (id != nullptr) *id = clients_capture_id(request, *id);
  if (count > kMaxArrayBytes / sizeof(HandleId)) return CUDA_ERROR_NOT_SUPPORTED;
  const HandleId owner = request.identify(*graph);
  Buffer& out = request.lane().outputs;
  for (std::size_t i = 0; i < count; ++i) {
    out.put(rgpuDependency{nodes != nullptr ? request.identify(nodes[i], owner) : 0,
                           edges != nullptr ? edges[i] : CUgraphEdgeData{}});
  }
  *dependencies = {out.data(), out.size()};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuProbeCapture(Request& request) {
  void* nothing = nullptr;
  const CUresult result = request.driver().cuMemHostAlloc(&nothing, 0, 0);
  return result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ? result : CUDA_SUCCESS;
}

CUresult by_hand::rgpuForgetGraph(Request&, CUgraph) { return CUDA_SUCCESS; }

}  // namespace rgpu::worker
