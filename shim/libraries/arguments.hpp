// One call's arguments: what they lead to, how they cross, and what the reply does to them.
#pragma once

#include "client/call/call.hpp"
#include "proto/api/libraries/wire.hpp"
#include "shim/libraries/failure.hpp"
#include "shim/libraries/state.hpp"

namespace rgpu::shim::libraries {

// What a key says of sizes: their values, or what is left to matter once they are known to be
// valid.
enum class Detail : std::uint8_t { kExact, kOutline };

// The ids of what describe() has said of a call.
struct CallIds {
  KeyId exact = 0;
  KeyId outline = 0;
};

// Its functions throw Failed.
class Arguments {
 public:
  // May make remote calls. Nothing else here does.
  Arguments(Call& call, State& state, const lib::Function& function, const std::uint64_t* words);
  Arguments(const Arguments&) = delete;
  ~Arguments();

  // Where the call adds its work, if anywhere.
  std::optional<CUstream> stream() const { return stream_; }

  // If the call only asks for a handle's stream, answers it.
  bool tell_stream() const;

  bool has_results() const { return has_results_; }

  // Whether its results follow from what describe() and describe_changed() say.
  bool is_pure() const { return is_pure_; }

  // Whether it may be neither deferred nor remembered, whatever the server has answered before.
  bool must_wait() const { return must_wait_; }

  // Whether the worker must run it even if its results are known.
  bool has_effects() const;

  // Adds all that decides whether the library accepts the call, but for the objects that it
  // changes.
  void describe(Buffer& key, Detail detail) const;
  // Adds those, and says whether there are any.
  bool describe_changed(Buffer& key, Detail detail) const;

  // Whether the sizes keep the table's rules, so that the call's outline decides its status.
  bool has_valid_sizes() const;
  // Adds how the sizes inside its descriptors compare with each other, and their outlines. False if
  // they are not all known.
  bool describe_inner_sizes(Buffer& key) const;

  std::int64_t evaluate(std::uint16_t expression) const {
    return lib::evaluate(expression, values_);
  }

  // The parameter's descriptor. Null for anything else, and for one in the caller's memory.
  const LibraryObject* descriptor(std::size_t at) const;
  KeyId state_of(std::size_t at) const { return arguments_[at].state; }

  // Its block of the form ADVICE, or else an empty one.
  Bytes advice() const { return advice_; }

  // After take_results(): the descriptors that the table says the call has filled in.
  std::vector<HandleId> found() const;

  RecordedCall record() const;

  // Gives an id to the new object, if any. Says whether another thread has used one of the objects
  // last.
  bool put(Buffer& question);

  // After the library has accepted the call.
  void take_results(Reader results, CallIds ids);

  // After it has refused it. It may still have said why, in a result.
  void take_blocks(Reader results);

 private:
  struct Argument {
    lib::Tag tag;
    int form;  // of a block
    HandleId id;
    KeyId state;
  };

  // What a descriptor in the caller's memory holds. The caller may copy such a thing and never
  // destroys it, so the worker keeps each state that one has had, under an index.
  struct Stamp {
    std::uint64_t mark;
    std::uint64_t index;
    std::uint32_t type;
    lib::Facts facts;
  };

  static constexpr std::uint64_t kMark = 0x6373'6564'7570'6772;  // "rgpudesc"

  // No library gives this as a size, a count or an enumerator. As a float it is a signalling NaN.
  static constexpr std::uint32_t kUnwritten = 0x7FA5'C3E1;

  void find_handle(std::size_t at);
  void find_struct(std::size_t at);
  void find_block(std::size_t at);
  void check_setting(std::size_t at) const;
  void expose_addresses(std::size_t at);
  LibraryObject* find_element(HandleId id, int form) const;
  bool is_host_operand(std::uint64_t address) const;
  [[noreturn]] void reject(std::size_t at, std::string_view cause) const;

  void describe_address(Buffer& key, std::uint64_t address) const;
  void describe_block(Buffer& key, std::size_t at, Detail detail) const;
  void describe_object(Buffer& key, std::size_t at, Detail detail) const;
  void put_block(Buffer& question, std::size_t at);
  void put_operands(Buffer& question, std::size_t at) const;
  void use(LibraryObject* object);

  void take_block(Bytes result, std::size_t at);
  void take_filled(std::size_t at, KeyId key_id);
  void take_struct(Bytes result, std::size_t at);
  void take_new(std::size_t at, CallIds ids);
  void apply(LibraryObject& object, Setting setting);
  void change(LibraryObject& object, std::size_t at, CallIds ids, std::uint32_t which);

  Call& call_;
  State& state_;
  const lib::Function& function_;
  std::span<const lib::Parameter> parameters_;
  lib::Values values_;
  std::array<Argument, lib::kMaxParameters> arguments_{};
  Buffer lists_;  // no function has two blocks of that kind
  std::optional<std::uint64_t> readable_page_;
  Bytes advice_;
  std::size_t sizes_at_ = lib::kNoParameter;  // the block of the form SIZES
  std::size_t host_bytes_ = 0;
  std::optional<CUstream> stream_;
  HandleId created_ = 0;
  bool has_results_ = false;
  bool must_wait_ = false;
  bool is_pure_ = false;
  bool is_exact_ = false;  // its results hold the addresses that it is given
  bool changes_struct_ = false;
  bool crosses_threads_ = false;
};

}  // namespace rgpu::shim::libraries
