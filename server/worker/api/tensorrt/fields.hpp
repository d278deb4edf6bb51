// The data of plugin fields. Nothing says how much of it a plugin reads: many declare an array of
// structs as that many floats. So each copy ends before pages that fault, and a read there fetches
// what follows the field in the program.
#pragma once

#include <string>

#include "proto/wire/codec.hpp"

namespace rgpu::worker {

// Its functions run in the handler of the fault, on the plugin's thread.
class FieldSource {
 public:
  virtual ~FieldSource() = default;

  // Gives how many bytes the program had there.
  virtual std::size_t read_field(std::uint64_t address, std::size_t offset,
                                 std::span<std::byte> room) = 0;

  // If it returns, the plugin reads zeros.
  virtual void refuse_field(const std::string& reason) = 0;
};

void set_field_source(FieldSource& source);

// The copy lasts as long as the process, since a plugin and its clones may go on pointing at it.
// `address` is the field's in the program. Throws trt::Refusal.
const void* place_field(const char* name, std::uint64_t address, Bytes data);

}  // namespace rgpu::worker
