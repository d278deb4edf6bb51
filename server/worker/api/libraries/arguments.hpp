// One call's arguments: read from the question, checked, and laid out as the library wants them.
#pragma once

#include "proto/api/libraries/wire.hpp"
#include "server/worker/api/libraries/loader.hpp"
#include "server/worker/api/libraries/objects.hpp"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker::libraries {

class Arguments {
 public:
  // Throws Refusal, Rejection or ProtocolError.
  Arguments(Request& request, Objects& objects, const lib::Function& function, Reader question);

  const std::uint64_t* words() const { return words_.data(); }

  // After the library has accepted the call.
  void note_changes();

  void put_results(Buffer& reply);

 private:
  struct Argument {
    lib::Tag tag;
    int form;
    std::span<std::byte> room;
  };

  void read(Reader& question, std::size_t at);
  std::size_t room_for(std::size_t at) const;
  void place(std::size_t at);
  void place_word(std::size_t at);
  void place_block(std::size_t at);
  void place_lists(std::size_t at);
  void place_scratch(std::size_t at);
  void place_operand(const lib::Operand& operand);
  void keep_struct(std::size_t at);
  Object* look_up(HandleId id) const;
  Object& find(HandleId id, std::size_t type);

  Request& request_;
  Objects& objects_;
  const lib::Function& function_;
  std::span<const lib::Parameter> parameters_;
  lib::Values values_;  // as the client has sent them, but the facts are the worker's own
  std::array<Argument, lib::kMaxParameters> arguments_{};
  std::array<std::uint64_t, lib::kMaxParameters> words_{};
  Buffer own_memory_;  // for rooms that are too large to be kept for the thread's next call
  std::vector<std::vector<std::int64_t>> lists_;
  std::vector<std::uint64_t> operands_;
  std::uint64_t stream_ = 0;
  std::uint64_t made_ = 0;
  std::uint64_t struct_index_ = 0;  // no function changes two
};

}  // namespace rgpu::worker::libraries
