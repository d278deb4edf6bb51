// One command in the worker: decodes and checks its arguments, and collects its outputs. The
// generated code calls one method per parameter, in the order of shim/driver/command.hpp.
#pragma once

#include <array>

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

// An output that the caller may not want, in which case the driver too gets null.
template <class T>
struct Out {
  bool wanted = false;
  T value{};
  T* get() { return wanted ? &value : nullptr; }
};

template <class Handle>
struct NewHandle : Out<Handle> {
  Name name = 0;
};

struct Text {
  static constexpr int kLongest = 1023;

  bool wanted = false;
  int capacity = 0;
  std::array<char, kLongest + 1> letters{};
  char* get() { return wanted ? letters.data() : nullptr; }

  // Takes the caller's capacity, and lowers it to ours if need be.
  void reserve(int& length) { capacity = length = std::min(length, kLongest); }
};

class Request {
 public:
  Request(Worker& worker, LaneState& lane, Command& command)
      : worker_(worker), lane_(lane), command_(command), in_(command.arguments) {}

  Worker& worker() const { return worker_; }
  const Driver& driver() const { return *worker_.driver; }
  LaneState& lane() const { return lane_; }
  const CommandHeader& header() const { return command_.header; }

  MappedLoans& mapped_loans() const {
    if (!worker_.mapped_loans) throw ProtocolError("a command needs another kind of link");
    return *worker_.mapped_loans;
  }

  Audience audience() const {
    return header().waits != 0 ? Audience::kWaitingCall : Audience::kNobody;
  }

  // Whose staging memory the command uses. Commands without a live context share one pool.
  Name staging_context() const { return lane_.context_is_gone ? 0 : lane_.context; }

  // The name of the first handle among the arguments.
  Name subject() const { return subject_; }

  // The block that holds the bulk argument, unless that came inside the command.
  Block take_block() { return std::move(command_.bulk); }

  template <class T>
  T value() {
    return in_.get<T>();
  }
  template <class Handle>
  Handle handle() {
    return static_cast<Handle>(resolve(kind_of(Handle{})));
  }
  template <class Handle>
  Handle ends() {
    return handle<Handle>();
  }
  template <class Handle>
  NewHandle<Handle> creates() {
    const auto name = in_.get<Name>();
    return {{name != 0}, name};
  }
  template <class T>
  Out<T> out() {
    return {in_.get<std::uint8_t>() != 0};
  }
  Text text() { return {in_.get<std::uint8_t>() != 0}; }
  rgpuTicket ticket() { return ticket_ = in_.get<rgpuTicket>(); }
  const char* string();
  rgpuBytes bytes();
  static rgpuBytes bytes_out() { return {}; }
  rgpuBulk bulk();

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
    worker_.handles.bind(created.name, kind_of(created.value), created.value, header().context,
                         subject_);
  }
  void give(const Text& text);
  void give(rgpuBytes bytes) { lane_.reply.put_sized(bytes_at(bytes.data, bytes.size)); }
  void end_subject() { worker_.handles.erase(subject_); }

  // Tidies up after a failure, and gives the error that the program's own thread would have got.
  CUresult failed(CUresult result);

 private:
  void* resolve(Kind kind);

  Worker& worker_;
  LaneState& lane_;
  Command& command_;
  Reader in_;
  Name subject_ = 0;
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
