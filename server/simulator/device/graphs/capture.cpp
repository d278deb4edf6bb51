// What calls do to a capture: add to it, join it, or invalidate it.
#include "server/simulator/device/graphs/capture.hpp"

#include <algorithm>

#include "server/simulator/device/graphs/sequence.hpp"

namespace rgpu::cpu {
namespace {

std::vector<std::shared_ptr<Sequence>>& sequences() {
  static auto* const instance = new std::vector<std::shared_ptr<Sequence>>;
  return *instance;
}

bool has_context(const Sequence& sequence) {
  const Stream& first = *sequence.streams[0];
  return first.context_id == first.context->id;
}

template <class Test>
std::vector<Sequence*> captures_with(Test is_wanted) {
  std::vector<Sequence*> found;
  for (const auto& sequence : captures_in_progress()) {
    if (std::any_of(sequence->streams.begin(), sequence->streams.end(),
                    [&](const auto& stream) { return is_wanted(*stream); })) {
      found.push_back(sequence.get());
    }
  }
  return found;
}

void require_none(const std::vector<Sequence*>& conflicts, CUresult code) {
  for (Sequence* sequence : conflicts) sequence->is_invalidated = true;
  require(conflicts.empty(), code);
}

// A node runs in its stream's context, whichever is current.
void name_context(CUgraphNodeParams& node, const Stream& stream) {
  auto* const context = reinterpret_cast<CUcontext>(stream.context.get());
  if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) node.kernel.ctx = context;
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) node.memcpy.copyCtx = context;
  if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) node.memset.ctx = context;
}

constexpr CUgraphEdgeData kProgrammatic{
    CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {}};

}  // namespace

thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void CapturePlace::add(CUgraphNode node, CUgraphEdgeData edge) {
  if (std::find(nodes.begin(), nodes.end(), node) != nodes.end()) return;
  nodes.push_back(node);
  data.push_back(edge);
}

std::vector<std::shared_ptr<Sequence>>& captures_in_progress() {
  for (const auto& sequence : std::vector(sequences())) {
    if (!has_context(*sequence)) abandon(sequence);
  }
  return sequences();
}

bool is_being_captured(const Graph& graph) {
  return std::any_of(sequences().begin(), sequences().end(), [&](const auto& one) {
    return one->graph.get() == &graph && has_context(*one);
  });
}

std::shared_ptr<Graph> end(const std::shared_ptr<Sequence>& sequence) {
  std::erase(sequences(), sequence);
  for (const auto& stream : sequence->streams) stream->capture.reset();
  sequence->streams.clear();
  sequence->to_join.clear();
  return std::move(sequence->graph);
}

void abandon(const std::shared_ptr<Sequence>& sequence) {
  const auto graph = end(sequence);
  if (sequence->owns_graph) withdraw(*graph);
}

std::vector<Sequence*> captures_ahead_of(const Stream& stream) {
  if (&stream != stream.context->legacy_stream.get()) return {};
  return captures_with([&](const Stream& other) {
    return other.context == stream.context && other.flags != CU_STREAM_NON_BLOCKING;
  });
}

CapturePlace& valid_place_of(Stream& stream) {
  const Sequence& sequence = *stream.capture->sequence;
  // The graph has no handle if it was the body of a node that has been destroyed.
  require(!sequence.is_invalidated && all_graphs().graphs.has(handle_of(*sequence.graph)),
          CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return *stream.capture;
}

void invalidate(Sequence& sequence, CUresult code) {
  sequence.is_invalidated = true;
  throw Failure{code};
}

void capture(Call& call, Stream& stream, CUgraphNodeParams& parameters,
             std::span<const CUlaunchAttribute> given) {
  CapturePlace& place = valid_place_of(stream);
  Sequence& sequence = *place.sequence;
  const bool is_kernel = parameters.type == CU_GRAPH_NODE_TYPE_KERNEL;
  Attributes attributes = is_kernel ? attributes_of_launch(stream, given) : Attributes{};
  auto edges =
      edges_from(*sequence.graph, place.nodes.data(), place.data.data(), place.nodes.size());
  const bool overlaps = std::any_of(given.begin(), given.end(), [](const CUlaunchAttribute& one) {
    return one.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
           one.value.programmaticStreamSerializationAllowed != 0;
  });
  for (Edge& edge : edges) {
    if (overlaps && edge.from->type() == CU_GRAPH_NODE_TYPE_KERNEL) edge.data = kProgrammatic;
  }
  name_context(parameters, stream);
  Node& node = add_node(call, *sequence.graph, std::move(edges), parameters, std::move(attributes));
  for (CUgraphNode followed : place.nodes) sequence.to_join.erase(followed);
  sequence.to_join.insert(handle_of(node));
  place.nodes = {handle_of(node)};
  place.data = {CUgraphEdgeData{}};
}

void capture_record(Call& call, Stream& stream, CUevent event, unsigned flags) {
  if (flags == CU_EVENT_RECORD_DEFAULT) {
    call.driver.events.at(event)->capture = std::make_shared<CapturePlace>(valid_place_of(stream));
    return;
  }
  CUgraphNodeParams node = parameters_of_type(CU_GRAPH_NODE_TYPE_EVENT_RECORD);
  node.eventRecord.event = event;
  capture(call, stream, node);
}

void capture_wait(Call& call, const std::shared_ptr<Stream>& stream, CUevent handle,
                  unsigned flags) {
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    CUgraphNodeParams node = parameters_of_type(CU_GRAPH_NODE_TYPE_WAIT_EVENT);
    node.eventWait.event = handle;
    return capture(call, *stream, node);
  }
  const auto event = call.driver.events.at(handle);
  if (!event->capture) {
    Sequence& own = *valid_place_of(*stream).sequence;
    if (event->marker.stream) invalidate(own, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return;
  }
  const CapturePlace& awaited = *event->capture;
  Sequence& sequence = *awaited.sequence;
  require(sequence.graph != nullptr);
  require(!sequence.is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (stream == stream->context->legacy_stream) {
    invalidate(sequence, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (!is_capturing(*stream)) {
    sequence.streams.push_back(stream);
    stream->capture = std::make_shared<CapturePlace>(awaited);
    return;
  }
  CapturePlace& place = valid_place_of(*stream);
  if (place.sequence != awaited.sequence) {
    require_none({&sequence, place.sequence.get()}, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  for (std::size_t i = 0; i < awaited.nodes.size(); ++i)
    place.add(awaited.nodes[i], awaited.data[i]);
}

void require_safe_from_captures(Call&) {
  if (thread_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  std::vector<Sequence*> conflicts;
  for (const auto& sequence : captures_in_progress()) {
    if (sequence->thread == std::this_thread::get_id()
            ? sequence->mode != CU_STREAM_CAPTURE_MODE_RELAXED
            : sequence->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                  thread_capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
      conflicts.push_back(sequence.get());
    }
  }
  require_none(conflicts, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void require_outside_capture(const std::shared_ptr<Stream>& stream) {
  if (is_capturing(*stream)) {
    invalidate(*valid_place_of(*stream).sequence, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  require_none(captures_ahead_of(*stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

void require_outside_capture(const Context& context) {
  require_none(
      captures_with([&](const Stream& stream) { return stream.context.get() == &context; }),
      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void require_outside_capture(const Event& event) {
  if (!event.capture) return;
  Sequence& sequence = *event.capture->sequence;
  require(sequence.graph != nullptr);
  invalidate(sequence, CUDA_ERROR_CAPTURED_EVENT);
}

}  // namespace rgpu::cpu
