// A capture in progress, and the places that streams and events have in it.
#pragma once

#include <thread>

#include "server/simulator/device/graphs/graph.hpp"

namespace rgpu::cpu {

struct Sequence {
  std::uint64_t id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread;
  bool is_invalidated = false;
  bool owns_graph = false;

  // These are emptied at its end, since an event may keep the rest for much longer.
  std::shared_ptr<Graph> graph;
  std::vector<std::shared_ptr<Stream>> streams;  // the first is where it began
  std::set<CUgraphNode> to_join;
};

// What the next node follows. Two arrays, because cuStreamGetCaptureInfo gives pointers into them.
struct CapturePlace {
  std::shared_ptr<Sequence> sequence;
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> data;

  void add(CUgraphNode node, CUgraphEdgeData edge);
};

// Those whose first stream's context still exists.
std::vector<std::shared_ptr<Sequence>>& captures_in_progress();
// Returns the graph, which has its handle still.
std::shared_ptr<Graph> end(const std::shared_ptr<Sequence>& sequence);
// Ends a capture whose graph nobody will get.
void abandon(const std::shared_ptr<Sequence>& sequence);

// The captures that work in `stream` would follow by the rule of the legacy stream.
std::vector<Sequence*> captures_ahead_of(const Stream& stream);
CapturePlace& valid_place_of(Stream& stream);
[[noreturn]] void invalidate(Sequence& sequence, CUresult code);

// The halves of cuEventRecordWithFlags and cuStreamWaitEvent for a capturing stream or a captured
// event.
void capture_record(Call& call, Stream& stream, CUevent event, unsigned flags);
void capture_wait(Call& call, const std::shared_ptr<Stream>& stream, CUevent event, unsigned flags);

extern thread_local CUstreamCaptureMode thread_capture_mode;

}  // namespace rgpu::cpu
