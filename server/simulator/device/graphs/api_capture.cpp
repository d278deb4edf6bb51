// Beginning, inspecting and ending a capture.
#include <algorithm>
#include <utility>

#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/graphs/sequence.hpp"

using namespace rgpu::cpu;

namespace {

CUstreamCaptureMode checked(CUstreamCaptureMode mode) {
  require(static_cast<unsigned>(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  return mode;
}

void follow(CapturePlace& place, const std::vector<Edge>& edges) {
  for (const Edge& edge : edges) place.add(handle_of(*edge.from), edge.data);
}

// Without a graph, the capture makes its own.
void begin(Call& call, CUstream handle, const std::shared_ptr<Graph>& graph,
           const std::vector<Edge>& edges, CUstreamCaptureMode mode) {
  const auto stream = call.stream(handle);
  const auto sequence = std::make_shared<Sequence>();
  sequence->mode = checked(mode);
  require(stream != stream->context->legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!is_capturing(*stream), CUDA_ERROR_ILLEGAL_STATE);
  sequence->id = ++call.driver.last_id;
  sequence->thread = std::this_thread::get_id();
  sequence->owns_graph = !graph;
  sequence->graph = graph ? graph : new_graph();
  sequence->streams = {stream};
  if (!graph) publish(sequence->graph);
  stream->capture = std::make_shared<CapturePlace>();
  stream->capture->sequence = sequence;
  follow(*stream->capture, edges);
  captures_in_progress().push_back(sequence);
}

bool is_joined(const CapturePlace& last) {
  std::vector<CUgraphNode> pending = last.nodes;
  std::set<CUgraphNode> followed(pending.begin(), pending.end());
  while (!pending.empty()) {
    const Node& node = node_of(pending.back());
    pending.pop_back();
    for (const Edge& edge : node.dependencies) {
      if (followed.insert(handle_of(*edge.from)).second) pending.push_back(handle_of(*edge.from));
    }
  }
  const auto& wanted = last.sequence->to_join;
  return std::includes(followed.begin(), followed.end(), wanted.begin(), wanted.end());
}

}  // namespace

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return api([&](Call& call) { begin(call, stream, nullptr, {}, mode); });
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph handle, const CUgraphNode* after,
                                     const CUgraphEdgeData* data, std::size_t count,
                                     CUstreamCaptureMode mode) {
  return api([&](Call& call) {
    const auto graph = all_graphs().graphs.at(handle);
    begin(call, stream, graph, edges_from(*graph, after, data, count), mode);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return api([&](Call& call) {
    const auto stream = call.live_stream(handle);
    if (graph != nullptr) *graph = nullptr;
    require(is_capturing(*stream), CUDA_ERROR_ILLEGAL_STATE);
    const auto sequence = stream->capture->sequence;
    if (stream != sequence->streams[0]) invalidate(*sequence, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    try {
      require(sequence->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                  sequence->thread == std::this_thread::get_id(),
              CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
      require(is_joined(valid_place_of(*stream)), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    } catch (const Failure&) {
      abandon(sequence);
      throw;
    }
    if (graph == nullptr) return abandon(sequence);
    *graph = handle_of(*end(sequence));
  });
}

CUresult cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes,
                                   const CUgraphEdgeData** data, std::size_t* count) {
  return api([&](Call& call) {
    const auto stream = call.live_stream(handle);
    require(status != nullptr && (data == nullptr || nodes != nullptr));
    require(captures_ahead_of(*stream).empty(), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!is_capturing(*stream)) return;
    const CapturePlace& place = *stream->capture;
    *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    if (place.sequence->is_invalidated) return;
    require(nodes == nullptr || data != nullptr ||
                std::all_of(place.data.begin(), place.data.end(), is_default),
            CUDA_ERROR_LOSSY_QUERY);
    *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id != nullptr) *id = place.sequence->id;
    if (graph != nullptr) *graph = handle_of(*place.sequence->graph);
    if (nodes != nullptr) *nodes = place.nodes.data();
    if (data != nullptr) *data = place.data.data();
    if (count != nullptr) *count = place.nodes.size();
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamGetCaptureInfo(stream, status, nullptr);
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream handle, CUgraphNode* nodes,
                                              const CUgraphEdgeData* data, std::size_t count,
                                              unsigned flags) {
  return api([&](Call& call) {
    const auto stream = call.live_stream(handle);
    require(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    require(is_capturing(*stream), CUDA_ERROR_ILLEGAL_STATE);
    CapturePlace& place = valid_place_of(*stream);
    const auto edges = edges_from(*place.sequence->graph, nodes, data, count);
    if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) {
      for (CUgraphNode dropped : place.nodes) place.sequence->to_join.erase(dropped);
      place.nodes.clear();
      place.data.clear();
    }
    follow(place, edges);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return api([&](Call&) { out(mode) = std::exchange(thread_capture_mode, checked(out(mode))); });
}

// The older forms.

CUresult cuStreamBeginCapture(CUstream stream) {
  return cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  return cuStreamGetCaptureInfo_v2(stream, status, id, nullptr, nullptr, nullptr);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes, std::size_t* count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, nullptr, count);
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, std::size_t count,
                                           unsigned flags) {
  return cuStreamUpdateCaptureDependencies_v2(stream, nodes, nullptr, count, flags);
}
