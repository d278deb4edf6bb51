// Stream capture. While none has been begun, no stream is capturing. The client also knows the
// streams of a capture in which nothing has failed. Otherwise the driver is asked.

#include "client/call/waits/captures.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/graphs/shim_calls.hpp"

namespace rgpu::shim {
namespace {

// What cuStreamGetCaptureInfo last returned for each stream.
struct Dependencies : Part {
  struct Lists {
    std::vector<CUgraphNode> nodes;
    std::vector<CUgraphEdgeData> edges;
  };
  std::map<const Timeline*, Lists> of_stream;
};

const Timeline* identity_of(const Call& call, CUstream stream) {
  const StreamView view = call.stream(stream);
  return view ? view.timeline->get() : nullptr;
}

// Removes one record of this stream.
Capture take_capture(Session& session, const Timeline* origin) RGPU_LOCKED {
  const auto found =
      std::find_if(session.captures.rbegin(), session.captures.rend(),
                   [origin](const Capture& capture) { return capture.origin == origin; });
  if (found == session.captures.rend()) return {};
  const Capture taken = *found;
  session.captures.erase(std::next(found).base());
  if (session.captures.empty()) session.parts.get<Dependencies>().of_stream.clear();
  return taken;
}

// It is noted first, so that no other thread defers a call that the capture forbids. The driver
// refuses only the legacy stream, and one that is capturing already (cuda.h).
CUresult begin(Call& call, CUstream stream, CUgraph graph, const CUgraphNode* dependencies,
               const CUgraphEdgeData* edges, std::size_t count, CUstreamCaptureMode mode) {
  constexpr std::uint64_t kAboveDriversIds = std::uint64_t{1} << 40;
  give_back_spare_memory(call);
  Session& session = call.session();
  const StreamView view = call.stream(stream);
  const Timeline* origin = identity_of(call, stream);
  const bool is_sure = session.captures.empty() && graph == nullptr && view &&
                       view.role != StreamView::Role::kLegacy &&
                       static_cast<unsigned>(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED;
  const std::uint64_t id = kAboveDriversIds + new_key_id();
  if (session.captures.empty()) session.capture_failed = false;
  session.captures.push_back(
      {.origin = origin,
       .context = view ? view.context->id : 0,
       .has_programs_graph = graph != nullptr,
       .id = id,
       .ends_in = mode == CU_STREAM_CAPTURE_MODE_RELAXED ? nullptr : &call.thread(),
       .is_plain = graph == nullptr});
  const CUresult result =
      remote::rgpuBeginCapture(call, stream, graph, dependencies, edges, count, mode, id,
                               session.captures.front().id, wait_if(!is_sure));
  if (result != CUDA_SUCCESS) {
    take_capture(session, origin);
  } else if (const StreamView begun = call.stream(stream)) {
    (*begun.timeline)->capture = id;
  }
  return result;
}

// It fails only if it is spoilt, unjoined, or ended in another stream or thread (cuda.h). A call
// that another thread is waiting in could be spoiling it.
bool is_sure_to_end(const Call& call, CUstream stream) {
  const Capture* capture = active_capture_of(call, stream);
  return capture != nullptr && capture->is_plain && capture->origin == identity_of(call, stream) &&
         (capture->ends_in == nullptr || capture->ends_in == &call.thread()) &&
         !call.session().client.has_waiting_lane();
}

}  // namespace

CUresult by_hand::cuStreamBeginCapture(Call& call, CUstream hStream) {
  return cuStreamBeginCapture_v2(call, hStream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult by_hand::cuStreamBeginCapture_v2(Call& call, CUstream hStream, CUstreamCaptureMode mode) {
  return begin(call, hStream, nullptr, nullptr, nullptr, 0, mode);
}

CUresult by_hand::cuStreamBeginCaptureToGraph(Call& call, CUstream hStream, CUgraph hGraph,
                                              const CUgraphNode* dependencies,
                                              const CUgraphEdgeData* dependencyData,
                                              size_t numDependencies, CUstreamCaptureMode mode) {
  if (hGraph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return begin(call, hStream, hGraph, dependencies, dependencyData, numDependencies, mode);
}

// Some errors end the capture, and some do not.
CUresult by_hand::cuStreamEndCapture(Call& call, CUstream hStream, CUgraph* phGraph) {
  const Timeline* origin = identity_of(call, hStream);
  CUgraph graph = nullptr;
  const bool is_sure = phGraph != nullptr && is_sure_to_end(call, hStream);
  const CUresult result =
      is_sure ? remote::rgpuEndCapture(call, hStream, &graph)
              : remote::cuStreamEndCapture(call, hStream, phGraph != nullptr ? &graph : nullptr);
  if (result != CUDA_SUCCESS && is_capturing(call, hStream)) return result;
  if (phGraph != nullptr) *phGraph = graph;
  if (is_sure) call.session().plain_graph = id_of(graph);
  const Capture ended = take_capture(call.session(), origin);
  if (graph == nullptr && ended.graph != 0)
    remote::rgpuForgetGraph(call, as_handle<CUgraph>(ended.graph));
  return result;
}

CUresult by_hand::cuStreamGetCaptureInfo_v3(Call& call, CUstream hStream,
                                            CUstreamCaptureStatus* captureStatus_out,
                                            cuuint64_t* id_out, CUgraph* graph_out,
                                            const CUgraphNode** dependencies_out,
                                            const CUgraphEdgeData** edgeData_out,
                                            size_t* numDependencies_out) {
  Session& session = call.session();
  if (captureStatus_out == nullptr || (edgeData_out != nullptr && dependencies_out == nullptr))
    return CUDA_ERROR_INVALID_VALUE;
  if (session.captures.empty()) return cuStreamIsCapturing(call, hStream, captureStatus_out);
  const bool wants_graph =
      graph_out != nullptr || dependencies_out != nullptr || numDependencies_out != nullptr;
  if (const Capture* known = active_capture_of(call, hStream); known != nullptr && !wants_graph) {
    if (id_out != nullptr) *id_out = known->id;
    return answer(captureStatus_out, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  }
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  rgpuBytes listed{};
  const int detail = edgeData_out != nullptr ? 2 : dependencies_out != nullptr ? 1 : 0;
  if (const CUresult result =
          remote::rgpuGetCapture(call, hStream, captureStatus_out, &id, &graph, detail, &listed))
    return result;
  if (*captureStatus_out != CU_STREAM_CAPTURE_STATUS_ACTIVE) return CUDA_SUCCESS;

  const Timeline* origin = identity_of(call, hStream);
  for (Capture& capture : session.captures) {
    if (capture.id == id) capture.is_plain = false;  // its graph has a handle id now
    if (capture.origin == origin && !capture.has_programs_graph) capture.graph = id_of(graph);
  }
  if (id_out != nullptr) *id_out = id;
  if (graph_out != nullptr) *graph_out = graph;
  if (numDependencies_out != nullptr) *numDependencies_out = listed.size / sizeof(rgpuDependency);
  if (dependencies_out == nullptr) return CUDA_SUCCESS;
  auto& [nodes, edges] = session.parts.get<Dependencies>().of_stream[origin];
  nodes.clear();
  edges.clear();
  for (Reader each(bytes_at(listed.data, listed.size)); !each.done();) {
    const auto dependency = each.get<rgpuDependency>();
    nodes.push_back(as_handle<CUgraphNode>(dependency.node));
    edges.push_back(dependency.edge);
  }
  *dependencies_out = nodes.data();
  if (edgeData_out != nullptr) *edgeData_out = edges.data();
  return CUDA_SUCCESS;
}

CUresult by_hand::cuStreamGetCaptureInfo_v2(Call& call, CUstream hStream,
                                            CUstreamCaptureStatus* captureStatus_out,
                                            cuuint64_t* id_out, CUgraph* graph_out,
                                            const CUgraphNode** dependencies_out,
                                            size_t* numDependencies_out) {
  return cuStreamGetCaptureInfo_v3(call, hStream, captureStatus_out, id_out, graph_out,
                                   dependencies_out, nullptr, numDependencies_out);
}

CUresult by_hand::cuStreamGetCaptureInfo(Call& call, CUstream hStream,
                                         CUstreamCaptureStatus* captureStatus_out,
                                         cuuint64_t* id_out) {
  return cuStreamGetCaptureInfo_v2(call, hStream, captureStatus_out, id_out, nullptr, nullptr,
                                   nullptr);
}

CUresult by_hand::cuThreadExchangeStreamCaptureMode(Call& call, CUstreamCaptureMode* mode) {
  if (mode == nullptr || static_cast<unsigned>(*mode) > CU_STREAM_CAPTURE_MODE_RELAXED)
    return remote::cuThreadExchangeStreamCaptureMode(call, mode);
  if (const CUresult result = remote::rgpuSetCaptureMode(call, *mode)) return result;
  std::swap(*mode, call.thread().capture_mode);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuStreamUpdateCaptureDependencies(Call& call, CUstream hStream,
                                                    CUgraphNode* dependencies,
                                                    size_t numDependencies, unsigned int flags) {
  return remote::cuStreamUpdateCaptureDependencies_v2(call, hStream, dependencies, nullptr,
                                                      numDependencies, flags);
}

}  // namespace rgpu::shim
