// Graphs as a whole: edges without their data, descriptions, memory and user objects.

#include <cstdio>

#include "client/call/entry.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/graphs/shim_calls.hpp"
#include "shim/driver/kernels/images.hpp"

namespace rgpu::shim {

// Only a graph that belongs to a node, or that is being captured, cannot be destroyed.
CUresult by_hand::cuGraphDestroy(Call& call, CUgraph hGraph) {
  if (call.session().spare_exec != 0) give_back_spare_memory(call);
  const Object* graph = call.session().handles.find(id_of(hGraph), Kind::kGraph);
  Terms terms;
  if (graph != nullptr && graph->owner == 0 && call.session().captures.empty() && !call.is_lost())
    terms.may_defer = Shortcut::kCapture;
  return remote::cuGraphDestroy(call, hGraph, terms);
}

CUresult by_hand::cuGraphGetEdges(Call& call, CUgraph hGraph, CUgraphNode* from, CUgraphNode* to,
                                  size_t* numEdges) {
  return remote::cuGraphGetEdges_v2(call, hGraph, from, to, nullptr, numEdges);
}

CUresult by_hand::cuGraphNodeGetDependencies(Call& call, CUgraphNode hNode,
                                             CUgraphNode* dependencies, size_t* numDependencies) {
  return remote::cuGraphNodeGetDependencies_v2(call, hNode, dependencies, nullptr, numDependencies);
}

CUresult by_hand::cuGraphNodeGetDependentNodes(Call& call, CUgraphNode hNode,
                                               CUgraphNode* dependentNodes,
                                               size_t* numDependentNodes) {
  return remote::cuGraphNodeGetDependentNodes_v2(call, hNode, dependentNodes, nullptr,
                                                 numDependentNodes);
}

CUresult by_hand::cuGraphAddDependencies(Call& call, CUgraph hGraph, const CUgraphNode* from,
                                         const CUgraphNode* to, size_t numDependencies) {
  return remote::cuGraphAddDependencies_v2(call, hGraph, from, to, nullptr, numDependencies);
}

CUresult by_hand::cuGraphRemoveDependencies(Call& call, CUgraph hGraph, const CUgraphNode* from,
                                            const CUgraphNode* to, size_t numDependencies) {
  return remote::cuGraphRemoveDependencies_v2(call, hGraph, from, to, nullptr, numDependencies);
}

CUresult by_hand::cuGraphDebugDotPrint(Call& call, CUgraph hGraph, const char* path,
                                       unsigned int flags) {
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::size_t size = 0;
  Buffer words;
  if (const CUresult result = remote::rgpuDescribeGraph(call, &size, hGraph, flags)) return result;
  if (const CUresult result = fetch(call, size, words)) return result;
  const Uncancellable uncancellable;
  const Unlocked unlocked(call.lock());
  FILE* file = std::fopen(path, "we");
  if (file == nullptr) return CUDA_ERROR_OPERATING_SYSTEM;
  const bool written = std::fwrite(words.data(), 1, size, file) == size;
  return std::fclose(file) == 0 && written ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult by_hand::cuDeviceGetGraphMemAttribute(Call& call, CUdevice device,
                                               CUgraphMem_attribute attr, void* value) {
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return remote::rgpuGetGraphMemory(call, static_cast<cuuint64_t*>(value), device, attr);
}

CUresult by_hand::cuDeviceSetGraphMemAttribute(Call& call, CUdevice device,
                                               CUgraphMem_attribute attr, void* value) {
  if (value == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return remote::rgpuSetGraphMemory(call, *static_cast<cuuint64_t*>(value), device, attr);
}

// Its destructor is the last that is heard of a user object, and ends its handle.
CUresult by_hand::cuUserObjectCreate(Call& call, CUuserObject* object_out, void* ptr,
                                     CUhostFn destroy, unsigned int initialRefcount,
                                     unsigned int flags) {
  if (object_out == nullptr || destroy == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Session& session = call.session();
  const auto names = std::make_shared<std::pair<Ticket, HandleId>>();
  names->first =
      call.host_work().keep_function([&session, names, ptr, destroy](std::optional<int>) {
        destroy(ptr);
        Lock lock(session.client.connection().mutex());
        session.handles.erase(names->second);
        session.client.host_work().cancel(lock, names->first);
      });
  const CUresult result =
      remote::rgpuCreateUserObject(call, object_out, names->first, initialRefcount, flags);
  if (result == CUDA_SUCCESS) {
    names->second = id_of(*object_out);
  } else {
    call.host_work().cancel(call.lock(), names->first);
  }
  return result;
}

}  // namespace rgpu::shim
