// User objects. Each holder of references shares the object, and the last one ends it.
#include <climits>

#include "server/simulator/device/graphs/graph.hpp"

using namespace rgpu::cpu;

struct rgpu::cpu::UserObject : std::enable_shared_from_this<UserObject> {
  ~UserObject();

  CUhostFn destroy = nullptr;
  void* data = nullptr;
};

namespace {

struct UserObjects {
  std::set<UserObject*> live;
  References of_program;
  std::mutex destructor_turn;  // taken without the driver's mutex
};

UserObjects& user_objects() {
  static auto* const instance = new UserObjects;
  return *instance;
}

std::shared_ptr<UserObject> object_of(CUuserObject handle, unsigned count) {
  auto* const object = reinterpret_cast<UserObject*>(handle);
  require(user_objects().live.contains(object) && count != 0 && count <= INT_MAX);
  return object->shared_from_this();
}

void release(References& references, const std::shared_ptr<UserObject>& object, unsigned count) {
  const auto held = references.find(object);
  require(held != references.end() && held->second >= count);
  held->second -= count;
  if (held->second == 0) references.erase(held);
}

}  // namespace

UserObject::~UserObject() {
  user_objects().live.erase(this);
  try {
    start_stream_thread([destroy = destroy, data = data] {
      const std::lock_guard turn(user_objects().destructor_turn);
      destroy(data);
    });
  } catch (...) {
    result_of_exception();
  }
}

CUresult cuUserObjectCreate(CUuserObject* handle, void* data, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  return api([&](Call&) {
    require(handle != nullptr && destroy != nullptr && count != 0 && count <= INT_MAX &&
            flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    const auto object = std::make_shared<UserObject>();
    object->destroy = destroy;
    object->data = data;
    user_objects().live.insert(object.get());
    user_objects().of_program[object] = count;
    *handle = reinterpret_cast<CUuserObject>(object.get());
  });
}

CUresult cuUserObjectRetain(CUuserObject handle, unsigned count) {
  return api([&](Call&) { user_objects().of_program[object_of(handle, count)] += count; });
}

CUresult cuUserObjectRelease(CUuserObject handle, unsigned count) {
  return api([&](Call&) { release(user_objects().of_program, object_of(handle, count), count); });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject handle, unsigned count,
                                 unsigned flags) {
  return api([&](Call&) {
    References& references = graph_of(graph).references;
    const auto object = object_of(handle, count);
    require(flags <= CU_GRAPH_USER_OBJECT_MOVE);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) release(user_objects().of_program, object, count);
    references[object] += count;
  });
}

CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject handle, unsigned count) {
  return api([&](Call&) { release(graph_of(graph).references, object_of(handle, count), count); });
}
