// Reduces a call to what decides its status and its results.

#include <bit>

#include "shim/libraries/arguments.hpp"

namespace rgpu::shim::libraries {

using namespace lib;

// Libraries choose kernels by a pointer's alignment, of which none asks for more than 256 bytes,
// and refuse some null ones.
void Arguments::describe_address(Buffer& key, std::uint64_t address) const {
  if (is_exact_) return key.put(address);
  key.put<std::uint8_t>(address == 0 ? UINT8_MAX : std::min(std::countr_zero(address), 8));
}

void Arguments::describe_block(Buffer& key, std::size_t at) const {
  const Role role = parameters_[at].role;
  const int form = arguments_[at].form;
  const Bytes block = values_.blocks[at];
  key.put(static_cast<std::uint32_t>(block.size()));
  if (role == Role::kOut || role == Role::kScalar) return;
  if (block.size() > kMaxArrayBytes) return key.put(new_key_id());
  if (form == kPlain || holds_lists(form)) return key.append(block);
  for (std::size_t index = 0; index < words_in(block); ++index) {
    const std::uint64_t word = word_at(block, index);
    if (holds_addresses(form)) {
      // The worker's copy of a scalar has its own alignment.
      describe_address(key, form == kOperands && is_host_operand(word) ? 1 : word);
    } else {
      const LibraryObject* object = find_element(word, form);
      key.put(object != nullptr ? object->state : 0);
      if (is_exact_) key.put(word);
    }
  }
}

void Arguments::describe(Buffer& key) const {
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Role role = parameters_[at].role;
    const std::uint64_t word = values_.words[at];
    if (role == Role::kValue || role == Role::kReal) {
      key.put(word);
    } else if (role == Role::kObject) {
      key.put(arguments_[at].state);
    } else if (role == Role::kDevice || arguments_[at].form == kDevice) {
      describe_address(key, word);
    } else if (role != Role::kAny) {
      key.put(word != 0);
      if (arguments_[at].tag == Tag::kBlock) describe_block(key, at);
    }
  }
}

bool Arguments::describe_changed(Buffer& key) const {
  const std::size_t before = key.size();
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Argument& argument = arguments_[at];
    if (parameters_[at].is_changed()) key.put(argument.state);
    if (!parameters_[at].is_written() || !holds_objects(argument.form)) continue;
    for (std::size_t index = 0; index < words_in(values_.blocks[at]); ++index) {
      const LibraryObject* object = find_element(word_at(values_.blocks[at], index), argument.form);
      key.put(object != nullptr ? object->state : 0);
    }
  }
  return key.size() != before;
}

}  // namespace rgpu::shim::libraries
