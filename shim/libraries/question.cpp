// Writes the arguments as proto/api/libraries/wire.hpp has them.

#include "shim/libraries/arguments.hpp"

namespace rgpu::shim::libraries {

using namespace lib;

namespace {

// Its size is not known, but it is aligned, so it ends within the aligned word that it starts in.
// The rest of that word is some other variable's.
[[gnu::no_sanitize("address", "thread")]] std::uint64_t read_scalar(std::uint64_t address) {
  const std::uint64_t offset = address % sizeof(std::uint64_t);
  return *as_handle<const volatile std::uint64_t*>(address - offset) >> (8 * offset);
}

}  // namespace

void Arguments::use(LibraryObject* object) {
  const void* thread = &call_.thread();
  if (object != nullptr && std::exchange(object->user, thread) != thread) crosses_threads_ = true;
}

// A remembered result must leave alone what the library would have left alone, for any caller.
void Arguments::put_block(Buffer& question, std::size_t at) {
  const Bytes block = values_.blocks[at];
  const int form = arguments_[at].form;
  if (holds_objects(form)) {
    for (std::size_t index = 0; index < words_in(block); ++index) {
      use(find_element(word_at(block, index), form));
    }
  } else if (is_pure_ && parameters_[at].role == Role::kOut) {
    question.put(static_cast<std::uint32_t>(block.size()));
    for (std::size_t done = 0; done < block.size(); done += sizeof kUnwritten) {
      question.append(bytes_of(kUnwritten).first(std::min(sizeof kUnwritten, block.size() - done)));
    }
    return;
  }
  question.put_sized(block);
}

void Arguments::put_operands(Buffer& question, std::size_t at) const {
  auto put = [&](std::size_t index, std::uint64_t address) {
    if (!is_host_operand(address)) return;
    Operand operand{static_cast<std::uint32_t>(at), static_cast<std::uint32_t>(index)};
    operand.value = read_scalar(address);
    question.put(operand);
  };
  if (arguments_[at].form == kOperands) {
    for (std::size_t index = 0; index < words_in(values_.blocks[at]); ++index) {
      put(index, word_at(values_.blocks[at], index));
    }
  } else if (const LibraryObject* object = call_.session().find<LibraryObject>(arguments_[at].id);
             object != nullptr && function_.works()) {
    for (const HostOperand& operand : object->operands) put(operand.index, operand.address);
  }
}

bool Arguments::put(Buffer& question) {
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    Argument& argument = arguments_[at];
    const Parameter& parameter = parameters_[at];
    if (parameter.role == Role::kNew && values_.words[at] != 0) {
      auto& object = static_cast<LibraryObject&>(call_.session().create(LibraryObject::kKind));
      object.type = parameter.type;
      object.user = &call_.thread();
      argument = {Tag::kId, kPlain, created_ = object.id, 0};
    } else if (parameter.role == Role::kScratch && values_.words[at] != 0) {
      argument.tag = Tag::kRoom;
    }
    if (argument.tag == Tag::kWord && values_.words[at] <= UINT16_MAX) {
      question.put(Tag::kShort);
      question.put(static_cast<std::uint16_t>(values_.words[at]));
      continue;
    }
    question.put(argument.tag);
    if (argument.tag == Tag::kWord) {
      question.put(values_.words[at]);
    } else if (argument.tag == Tag::kId) {
      question.put(argument.id);
      use(call_.session().find<LibraryObject>(argument.id));
    } else if (argument.tag == Tag::kBlock) {
      put_block(question, at);
    } else if (argument.tag == Tag::kStruct) {
      question.put(~argument.state);
    }
  }
  for (std::size_t at = 0; at < parameters_.size(); ++at) put_operands(question, at);
  return crosses_threads_;
}

}  // namespace rgpu::shim::libraries
