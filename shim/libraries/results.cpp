// What an accepted call does to the program's memory, and to what is known of its objects.

#include "shim/libraries/arguments.hpp"

namespace rgpu::shim::libraries {

using namespace lib;

void Arguments::apply(LibraryObject& object, Setting setting) {
  std::erase_if(object.settings, [&](const Setting& old) { return old.which == setting.which; });
  object.settings.push_back(std::move(setting));
  Buffer& key = state_.settings;
  key.clear();
  key.put(KeyOf::kSettings);
  for (const Setting& one : object.settings) key.put(std::array{one.which, one.value});
  object.state = call_.shortcuts().identify({state_.answers, key.bytes()});
}

void Arguments::change(LibraryObject& object, std::size_t at, CallIds ids, std::uint32_t which) {
  const auto function = static_cast<std::uint64_t>(&function_ - functions().data());
  const bool is_recorded = function_.mode == Mode::kSet && type_of(object.type).is_recorded;
  apply(object, {function << 40 | at << 32 | which, ids.exact, ids.outline,
                 is_recorded ? record() : RecordedCall()});
}

// The descriptors that one kind of question finds are all finished, and so have the same outline.
void Arguments::take_filled(std::size_t at, KeyId key_id) {
  const std::int64_t count = evaluate(function_.found);
  Buffer& key = state_.settings;
  key.clear();
  key.put(KeyOf::kFound);
  key.put(function_.number);
  if (function_.setting != kNoParameter) key.put(values_.words[function_.setting]);
  const KeyId outline = call_.shortcuts().identify({state_.answers, key.bytes()});
  for (std::size_t index = 0; index < words_in(values_.blocks[at]); ++index) {
    LibraryObject* filled = call_.session().find<LibraryObject>(word_at(values_.blocks[at], index));
    if (filled == nullptr) continue;
    change(*filled, at, {key_id, std::cmp_less(index, count) ? outline : new_key_id()}, index);
  }
}

std::vector<HandleId> Arguments::found() const {
  std::vector<HandleId> ids;
  const std::int64_t count = evaluate(function_.found);
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    if (!holds_objects(arguments_[at].form)) continue;
    const Bytes block = values_.blocks[at];
    for (std::size_t index = 0; index < words_in(block) && std::cmp_less(index, count); ++index) {
      ids.push_back(word_at(block, index));
    }
  }
  return ids;
}

void Arguments::take_block(Bytes result, std::size_t at) {
  if (holds_objects(arguments_[at].form)) return;
  auto* room = as_handle<std::byte*>(values_.words[at]);
  const bool is_marked = is_pure_ && parameters_[at].role == Role::kOut;
  for (std::size_t done = 0; done < result.size(); done += sizeof kUnwritten) {
    const Bytes piece = result.subspan(done, std::min(sizeof kUnwritten, result.size() - done));
    if (is_marked && as_text(piece) == as_text(bytes_of(kUnwritten))) continue;
    std::memcpy(room + done, piece.data(), piece.size());
  }
}

void Arguments::take_struct(Bytes result, std::size_t at) {
  const Stamp stamp{kMark, word_at(result, 0), parameters_[at].type,
                    facts_after(function_, values_, values_.facts[at])};
  std::memcpy(as_handle<void*>(values_.words[at]), &stamp, sizeof stamp);
}

void Arguments::take_new(std::size_t at, CallIds ids) {
  const HandleId id = std::exchange(created_, 0);
  LibraryObject* object = call_.session().find<LibraryObject>(id);
  if (object == nullptr) return;
  object->facts = facts_after(function_, values_, {});
  change(*object, at, ids, 0);
  if (!type_of(object->type).is_number) {
    *as_handle<HandleId*>(values_.words[at]) = id;
    return;
  }
  do {
    state_.last_number = state_.last_number % INT32_MAX + 1;
  } while (!state_.numbered.emplace(state_.last_number, id).second);
  *as_handle<int*>(values_.words[at]) = state_.last_number;
}

void Arguments::take_blocks(Reader results) {
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    if (arguments_[at].tag == Tag::kStruct && parameters_[at].is_changed()) {
      results.take(sizeof Stamp::index);
    }
    if (arguments_[at].tag == Tag::kBlock && parameters_[at].is_written()) {
      take_block(results.take(values_.blocks[at].size()), at);
    }
  }
}

void Arguments::take_results(Reader results, CallIds ids) {
  LibraryObject* changed = nullptr;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Parameter& parameter = parameters_[at];
    const Argument& argument = arguments_[at];
    const Bytes block = values_.blocks[at];
    LibraryObject* object = call_.session().find<LibraryObject>(argument.id);
    if (argument.tag == Tag::kBlock && parameter.is_written()) {
      take_block(results.take(block.size()), at);
      if (holds_objects(argument.form)) take_filled(at, ids.exact);
    } else if (argument.tag == Tag::kStruct && parameter.is_changed()) {
      take_struct(results.take(sizeof Stamp::index), at);
    } else if (argument.form == kOperands && changed != nullptr) {
      changed->operands.clear();
      for (std::uint32_t index = 0; index < words_in(block); ++index) {
        const std::uint64_t address = word_at(block, index);
        if (is_host_operand(address)) changed->operands.push_back({index, address});
      }
    } else if (parameter.role == Role::kStream && changed != nullptr) {
      changed->stream = as_handle<CUstream>(values_.words[at]);
    } else if (object == nullptr) {
      continue;
    } else if (parameter.role == Role::kNew) {
      take_new(at, ids);
    } else if (parameter.role == Role::kEnded) {
      if (type_of(object->type).is_number)
        state_.numbered.erase(static_cast<int>(values_.words[at]));
      call_.session().handles.erase(argument.id);
    } else if (parameter.is_changed()) {
      changed = object;
      object->facts = facts_after(function_, values_, object->facts);
      const bool has_several = function_.setting != kNoParameter;
      change(*object, at, ids, has_several ? values_.words[function_.setting] : 0);
    } else if (function_.mode == Mode::kWait && !type_of(object->type).is_context) {
      apply(*object, {UINT64_MAX, new_key_id(), new_key_id()});
    }
  }
}

}  // namespace rgpu::shim::libraries
