// One call to a library on the server: its keys, what Shortcuts makes of them, and its result.
#pragma once

#include "shim/libraries/arguments.hpp"
#include "shim/libraries/forward.hpp"

namespace rgpu::shim::libraries {

// Its functions throw Failed.
class Invocation {
 public:
  // `key` is room that must outlast it, as must the request.
  Invocation(Call& call, State& state, const Request& request, Buffer& key);

  Call& call() const { return call_; }
  State& state() const { return state_; }
  const Request& request() const { return request_; }
  const Arguments& arguments() const { return arguments_; }

  // Comes before all of the following. Unless is_new(), run() must be next.
  void decide();

  // Whether it would wait only because the server has not had such a call yet.
  bool is_new() const { return decision_.waits() && decision_.why == Why::kFirstTime; }
  bool is_known() const { return !decision_.waits(); }

  // The same for equal calls, and for those that differ only in their sizes.
  KeyId id() const { return exact_.key_id; }
  KeyId identify_outline();

  // Changes what the client knows of the objects as the call will. It must have no results.
  void anticipate() { arguments_.take_results(Reader(), ids_); }

  // `others` are new questions that go in the same round trip, after a call that is new itself.
  // They are run for as long as all succeed.
  std::uint64_t run(std::span<Invocation* const> others = {});

  bool has_succeeded() const { return has_succeeded_; }

 private:
  void start_key(Buffer& key, KeyOf what) const;
  void decide_by_outline();
  bool put(Buffer& question);
  std::optional<Bytes> send(std::span<Invocation* const> others);
  std::uint64_t take_reply(Bytes reply);
  std::uint64_t finish(Bytes answer, bool is_reply);

  Call& call_;
  State& state_;
  const Request& request_;
  const lib::Function& function_;
  Arguments arguments_;
  Buffer& key_bytes_;
  Buffer outline_bytes_;
  std::optional<CallKey> key_;
  std::optional<CallKey> outline_key_;
  Decision exact_;
  Decision decision_;  // by the outline, if that has been looked up
  CallIds ids_;
  bool has_succeeded_ = false;
};

}  // namespace rgpu::shim::libraries
