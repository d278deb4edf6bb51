// One command in the worker: decodes and checks its arguments, and collects its outputs. The
// generated code calls one method per parameter, in the order of client/call/command.hpp.
#pragma once

#include "server/worker/dispatch/arguments.hpp"
#include "server/worker/worker.hpp"

namespace rgpu::worker {

// A command as it came from the link.
struct Command {
  CommandHeader header;
  std::uint64_t serial = 0;
  Bytes arguments;
  Block bulk;

  std::size_t size() const { return header.size + (bulk ? bulk.bytes().size() : 0); }
};

// Runs a command on this thread, and sends its reply or notes its failure.
void execute(Worker& worker, LaneState& lane, Command& command);

// Decodes, runs and answers one command. Throws ProtocolError if it is malformed.
class Request;
CUresult serve(Request& request);

// Thrown inside a call to end it with this result.
struct Rejection {
  CUresult result;
};

inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw Rejection{result};
}

class Request {
 public:
  Request(Worker& worker, LaneState& lane, Command& command)
      : worker_(worker), lane_(lane), command_(command), in_(command.arguments) {}

  Worker& worker() const { return worker_; }
  const Driver& driver() const { return *worker_.driver; }
  LaneState& lane() const { return lane_; }
  const CommandHeader& header() const { return command_.header; }
  std::uint64_t serial() const { return command_.serial; }

  MappedRegions& mapped_regions() const {
    if (!worker_.mapped_regions) throw ProtocolError("a command needs another kind of link");
    return *worker_.mapped_regions;
  }

  Audience audience() const {
    return header().waits != 0 ? Audience::kWaitingCall : Audience::kNobody;
  }

  // Whose staging memory the command uses. Commands without a live context share one pool.
  HandleId staging_context() const { return lane_.context_is_gone ? 0 : lane_.context; }

  // The id of the first handle among the arguments.
  HandleId subject() const { return subject_; }

  // The id that the command gives to what it creates.
  HandleId created() const { return created_; }

  // For an id inside a struct. Throws Rejection if it is stale.
  template <class Handle>
  Handle find(HandleId id) {
    void* handle = look_up(id, kind_of(Handle{}));
    check(stale_);
    return std::bit_cast<Handle>(handle);
  }

  // For a handle that goes to the client inside a struct, in a waiting call's reply. If it has no
  // id yet it gets one, and ends with `owner`.
  template <class Handle>
  HandleId identify(Handle handle, HandleId owner = 0) {
    return identify(kind_of(handle), std::bit_cast<void*>(handle), owner);
  }

  // The block that holds the bulk argument, unless that came inside the command.
  Block take_block() { return std::move(command_.bulk); }

  template <class T>
  T value() {
    return in_.get<T>();
  }
  template <class Handle>
  Handle handle() {
    return std::bit_cast<Handle>(resolve(kind_of(Handle{})));
  }
  template <class Handle>
  Handle ends() {
    ended_ = Reader(in_).get<HandleId>();
    return handle<Handle>();
  }
  template <class Handle>
  NewHandle<Handle> creates() {
    created_ = in_.get<HandleId>();
    return {{created_ != 0}, created_};
  }
  template <class T>
  Out<T> out() {
    return {in_.get<std::uint8_t>() != 0};
  }
  template <class T>
  Out<T> in() {
    Out<T> given = out<T>();
    if (given.wanted) given.value = value<T>();
    return given;
  }
  template <class T>
  Elements<T> fills() {
    Elements<T> room;
    room.wanted = in_.get<std::uint8_t>() != 0;
    if (room.wanted) room.values.resize(count_of(sizeof(T[1])));
    return room;
  }
  template <class T>
  Elements<T> array() {
    Elements<T> given = fills<T>();
    for (T& element : given.values) element = value<T>();
    return given;
  }
  template <class Handle>
  Elements<Handle> handles() {
    Elements<Handle> given = fills<Handle>();
    for (Handle& element : given.values) element = handle<Handle>();
    return given;
  }
  Text text() { return {in_.get<std::uint8_t>() != 0}; }
  rgpuTicket ticket() { return ticket_ = in_.get<rgpuTicket>(); }
  const char* string();
  rgpuBytes bytes();
  static rgpuBytes bytes_out() { return {}; }
  rgpuBulk bulk();

  // Said before a handle: what the command creates or finds ends with it, or with its owner.
  void owner_is_next() { owner_ = Reader(in_).get<HandleId>(); }
  void sibling_is_next() { owner_ = worker_.handles.owner_of(Reader(in_).get<HandleId>()); }

  void settles() { lane_.settling = true; }

  // If the command has no context and a library has made a primary one current: its device.
  // Otherwise -1.
  int device_bound_by_library() const {
    CUdevice device = 0;
    return header().context == 0 && driver().cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : -1;
  }

  // After the last argument: makes the command's context current, and says whether its handles
  // were all live.
  CUresult decoded();

  template <class T>
  void give(const Out<T>& out) {
    if (out.wanted) lane_.reply.put(out.value);
  }
  template <class Handle>
  void give(const NewHandle<Handle>& created) {
    if (!created.wanted) return;
    worker_.handles.bind(created.id, kind_of(created.value), std::bit_cast<void*>(created.value),
                         header().context, owner_);
  }
  template <class T>
  void give(const Elements<T>& room) {
    lane_.reply.append(bytes_at(room.values.data(), room.values.size() * sizeof(T)));
  }
  template <class Handle>
  void give_ids(const Out<Handle>& found) {
    if (found.wanted) lane_.reply.put(identify(found.value, owner_));
  }
  template <class Handle>
  void give_ids(const Elements<Handle>& found) {
    for (const Handle handle : found.values) lane_.reply.put(identify(handle, owner_));
  }
  void give(const Text& text);
  void give(rgpuBytes bytes) { lane_.reply.put_sized(bytes_at(bytes.data, bytes.size)); }
  void end_object() { worker_.handles.erase(ended_); }

  // Tidies up after a failure, and gives the error that the program's own thread would have got.
  CUresult failed(CUresult result);

 private:
  void* resolve(Kind kind);
  void* look_up(HandleId id, Kind kind);
  HandleId identify(Kind kind, void* handle, HandleId owner);
  std::size_t count_of(std::size_t element);

  Worker& worker_;
  LaneState& lane_;
  Command& command_;
  Reader in_;
  HandleId subject_ = 0;
  HandleId owner_ = 0;
  HandleId created_ = 0;
  HandleId ended_ = 0;
  rgpuTicket ticket_ = 0;
  CUresult stale_ = CUDA_SUCCESS;
};

// For the outputs of a call that only the shim makes, which always wants them.
template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) throw ProtocolError("a command lacks an argument that it needs");
  return *pointer;
}

}  // namespace rgpu::worker
