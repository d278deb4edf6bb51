// Reduces a call to what decides its status and its results.

#include <bit>

#include "shim/libraries/arguments.hpp"
#include "shim/libraries/sizes.hpp"

namespace rgpu::shim::libraries {

using namespace lib;

namespace {

void put_state(Buffer& key, const LibraryObject* object, Detail detail) {
  if (object == nullptr) return key.put(KeyId{0});
  if (detail == Detail::kExact) return key.put(object->state);
  key.put<std::uint64_t>(object->settings.size());
  for (const Setting& setting : object->settings) key.put(setting.outline);
}

}  // namespace

// Libraries choose kernels by a pointer's alignment, of which none asks for more than 256 bytes,
// and refuse some null ones.
void Arguments::describe_address(Buffer& key, std::uint64_t address) const {
  if (is_exact_) return key.put(address);
  key.put<std::uint8_t>(address == 0 ? UINT8_MAX : std::min(std::countr_zero(address), 8));
}

void Arguments::describe_object(Buffer& key, std::size_t at, Detail detail) const {
  const Argument& argument = arguments_[at];
  if (detail == Detail::kExact || argument.tag != Tag::kId) return key.put(argument.state);
  put_state(key, call_.session().find<LibraryObject>(argument.id), detail);
}

void Arguments::describe_block(Buffer& key, std::size_t at, Detail detail) const {
  const Role role = parameters_[at].role;
  const int form = arguments_[at].form;
  const Bytes block = values_.blocks[at];
  key.put(static_cast<std::uint32_t>(block.size()));
  if (role == Role::kOut || role == Role::kScalar) return;
  if (block.size() > kMaxArrayBytes) return key.put(new_key_id());
  if (at == sizes_at_ && detail == Detail::kOutline) {
    for (std::size_t index = 0; index < sizes_in(block); ++index) {
      key.put(outline_of(size_at(block, index), 0));
    }
    return;
  }
  if (form == kPlain || holds_lists(form)) return key.append(block);
  for (std::size_t index = 0; index < words_in(block); ++index) {
    const std::uint64_t word = word_at(block, index);
    if (holds_addresses(form)) {
      // The worker's copy of a scalar has its own alignment.
      describe_address(key, form == kOperands && is_host_operand(word) ? 1 : word);
    } else {
      put_state(key, find_element(word, form), detail);
      if (is_exact_) key.put(word);
    }
  }
}

void Arguments::describe(Buffer& key, Detail detail) const {
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Role role = parameters_[at].role;
    const std::uint64_t word = values_.words[at];
    if (role == Role::kSize && detail == Detail::kOutline) {
      key.put(outline_of(word, size_of(parameters_[at], values_)));
    } else if (role == Role::kValue || role == Role::kSize || role == Role::kReal) {
      key.put(word);
    } else if (role == Role::kObject) {
      describe_object(key, at, detail);
    } else if (role == Role::kDevice || arguments_[at].form == kDevice) {
      describe_address(key, word);
    } else if (role != Role::kAny) {
      key.put(word != 0);
      if (arguments_[at].tag == Tag::kBlock) describe_block(key, at, detail);
    }
  }
}

// A handle's settings that the table calls valid do not depend on its others.
bool Arguments::describe_changed(Buffer& key, Detail detail) const {
  const std::size_t before = key.size();
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Argument& argument = arguments_[at];
    if (parameters_[at].is_changed() &&
        (detail == Detail::kExact || !type_of(parameters_[at].type).is_context)) {
      describe_object(key, at, detail);
    }
    if (!parameters_[at].is_written() || !holds_objects(argument.form)) continue;
    for (std::size_t index = 0; index < words_in(values_.blocks[at]); ++index) {
      put_state(key, find_element(word_at(values_.blocks[at], index), argument.form), detail);
    }
  }
  return key.size() != before;
}

bool Arguments::has_valid_sizes() const {
  if (evaluate(function_.valid) == 0 || must_wait_ || has_results_ || changes_struct_) return false;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    if (parameters_[at].role == Role::kSize && values_.words[at] > kLargestSize) return false;
  }
  if (sizes_at_ == kNoParameter) return true;
  const Bytes block = values_.blocks[sizes_at_];
  for (std::size_t index = 0; index < sizes_in(block); ++index) {
    if (size_at(block, index) > kLargestSize) return false;
  }
  return true;
}

// Sizes that are in the same order as those of an accepted call are equal where those were, and
// no leading dimension is too small.
bool Arguments::describe_inner_sizes(Buffer& key) const {
  std::vector<std::uint64_t> sizes;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    if (arguments_[at].tag == Tag::kStruct) return false;
    const LibraryObject* object = descriptor(at);
    if (object == nullptr) continue;
    for (const Setting& setting : object->settings) {
      if (setting.call.function == nullptr) return false;
      for_each_size(setting.call, [&](std::uint64_t size) { sizes.push_back(size); });
    }
  }
  for (const std::uint64_t size : sizes) {
    if (size > kLargestSize) return false;
    key.put(outline_of(size, kLargestUnit));
    key.put<std::uint32_t>(std::ranges::count_if(sizes, [&](auto other) { return other < size; }));
  }
  return true;
}

}  // namespace rgpu::shim::libraries
