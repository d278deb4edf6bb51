// Questions to the worker's TensorRT during one call by the program, and the callbacks that come
// before their replies.
#pragma once

#include <optional>

#include "client/call/command.hpp"
#include "proto/api/tensorrt/wire.hpp"

namespace rgpu::shim::tensorrt {

class State;

// Origins from here on are TensorRT's methods, by their numbers.
inline constexpr std::uint16_t kFirstOrigin = 0x8000;

// The link has failed, and the user has been told.
struct LinkLost {};

// Which earlier commands of other threads a question follows.
struct Order {
  After after = After::kNone;
  HandleId object = 0;
  std::optional<CUstream> stream{};  // to which it adds work
  Why why = Why::kAnswer;            // for --profile, if it waits
};

// Its functions throw trt::Refusal and LinkLost.
class Exchange {
 public:
  explicit Exchange(Call& call);

  Call& call() const { return call_; }
  State& state() const { return state_; }

  // Gives the fields of the reply, which are in `room`.
  Reader ask(Bytes question, const Order& order, Buffer& room);

  // For a question of rgpu's own: the program hears none of the library's messages about it.
  Reader ask_unheard(Bytes question, const Order& order, Buffer& room);

  // Sends the question only if it can be deferred.
  bool tell(Bytes question, const Order& order);

  // How often the library has called the program.
  unsigned callbacks() const { return callbacks_; }

  // Runs the callbacks that deferred calls have raised.
  void deliver_notices();

  // Runs one that a thread of the library's waits for.
  void serve_foreign();

  // Sends the variables that change what the library computes, if the program has changed them.
  void send_variables();

  HandleId make_blob(HandleId owner, std::size_t size);
  void write_blob(HandleId blob, HandleId owner, Bytes bytes);
  void drop_blob(HandleId blob, HandleId owner);
  void read_blob(HandleId blob, std::span<std::byte> room);

  // Through the server's cache, for the next call that names the blob.
  HandleId stage_blob(Bytes bytes);

 private:
  void prepare(Command& command, Bytes question, const Order& order);
  void round_trip(Bytes question, const Order& order, Buffer& room);
  void tell_or_ask(Bytes question, HandleId owner);
  void stage(Bytes bytes);
  void run_callback(Reader in, Buffer& answer);

  Call& call_;
  State& state_;
  unsigned callbacks_ = 0;
  bool is_unheard_ = false;
  int bound_device_ = -1;
};

}  // namespace rgpu::shim::tensorrt
