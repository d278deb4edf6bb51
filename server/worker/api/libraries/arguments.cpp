#include "server/worker/api/libraries/arguments.hpp"

#include "proto/base/text.hpp"

namespace rgpu::worker::libraries {

using namespace lib;

namespace {

// More than any scalar has, and than any descriptor that a caller can own. So a wrong size from the
// client does not make the library read past a block.
constexpr std::size_t kLeastBlock = 64;
constexpr std::size_t kLeastStruct = 1024;

bool allows(const Parameter& parameter, Tag tag) {
  switch (tag) {
    case Tag::kWord:
    case Tag::kShort:
      return true;
    case Tag::kId:
      return parameter.is_handle() || parameter.role == Role::kNew;
    case Tag::kBlock:
      return parameter.is_block();
    case Tag::kStruct:
      return parameter.is_handle() && parameter.role != Role::kEnded &&
             !type_of(parameter.type).is_context;
    case Tag::kRoom:
      return parameter.role == Role::kScratch;
  }
  return false;
}

[[noreturn]] void differ(const Function& function, std::size_t at) {
  throw Refusal(Failure::kRefused,
                text(function.name, " is not served: the program's rgpu and the server's differ ",
                     "about its argument ", at + 1, ". Install the same build of rgpu on both"));
}

}  // namespace

Arguments::Arguments(Request& request, Objects& objects, const Function& function, Reader question)
    : request_(request),
      objects_(objects),
      function_(function),
      parameters_(function.parameters()) {
  thread_local Buffer threads_memory;
  const std::lock_guard lock(objects.mutex);
  for (std::size_t at = 0; at < parameters_.size(); ++at) read(question, at);

  std::size_t total = 0;
  for (std::size_t at = 0; at < parameters_.size(); ++at) total += room_for(at);
  Buffer& memory = total > kMaxArrayBytes ? own_memory_ : threads_memory;
  memory.clear();
  std::span<std::byte> rest = memory.extend(total);
  std::fill(rest.begin(), rest.end(), std::byte{0});
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    arguments_[at].room = rest.first(room_for(at));
    rest = rest.subspan(arguments_[at].room.size());
    place(at);
  }
  while (!question.done()) place_operand(question.get<Operand>());
}

// It lasts as long as the lock is held.
Object* Arguments::look_up(HandleId id) const {
  return request_.worker().handles.state_of<Object>(id).get();
}

Object& Arguments::find(HandleId id, std::size_t type) {
  Object* object = look_up(id);
  if (object != nullptr && fits(object->type, type)) return *object;
  throw Refusal(type_of(type).is_context ? Failure::kStaleContext : Failure::kBadArgument);
}

void Arguments::read(Reader& question, std::size_t at) {
  const Parameter& parameter = parameters_[at];
  const Tag tag = arguments_[at].tag = question.get<Tag>();
  if (!allows(parameter, tag)) differ(function_, at);
  if (tag == Tag::kBlock) {
    values_.blocks[at] = question.take_sized();
  } else if (tag == Tag::kShort) {
    arguments_[at].tag = Tag::kWord;
    values_.words[at] = question.get<std::uint16_t>();
  } else if (tag != Tag::kRoom) {
    values_.words[at] = question.get<std::uint64_t>();
  }
  if (tag == Tag::kStruct && parameter.role != Role::kStarted) {
    const StructStates::State* state = objects_.structs.find(values_.words[at]);
    if (state == nullptr || state->type != parameter.type) throw Refusal(Failure::kBadArgument);
    values_.facts[at] = state->facts;
    values_.blocks[at] = std::as_bytes(std::span(state->bytes));
  }
  if (tag == Tag::kId && parameter.is_handle()) {
    values_.facts[at] = find(values_.words[at], parameter.type).facts;
  }
}

std::size_t Arguments::room_for(std::size_t at) const {
  const Tag tag = arguments_[at].tag;
  if (tag != Tag::kBlock && tag != Tag::kStruct) return 0;
  const std::size_t size = std::max(size_of(parameters_[at], values_), values_.blocks[at].size());
  // A large room is made only for bytes that have arrived.
  const std::size_t most =
      tag == Tag::kStruct ? kLeastStruct : std::max(values_.blocks[at].size(), kMaxArrayBytes);
  if (size > most) throw Refusal(Failure::kBadArgument);
  const std::size_t unit = tag == Tag::kStruct ? kLeastStruct : kLeastBlock;
  return (size / unit + 1) * unit;
}

void Arguments::place(std::size_t at) {
  const Parameter& parameter = parameters_[at];
  const Tag tag = arguments_[at].tag;
  if (parameter.is_block())
    arguments_[at].form = static_cast<int>(evaluate(parameter.form, values_));
  if (tag == Tag::kWord) return place_word(at);
  if (tag == Tag::kRoom) return place_scratch(at);
  if (tag != Tag::kId) return place_block(at);
  if (parameter.role != Role::kNew) {
    words_[at] = find(values_.words[at], parameter.type).word;
  } else if (values_.words[at] < kFirstHandle || look_up(values_.words[at]) != nullptr) {
    throw ProtocolError("a library's new object has an id that is not free");
  } else {
    words_[at] = address_of(&made_);
  }
}

// No word from the wire reaches the library as a handle, or as a pointer that it would follow.
void Arguments::place_word(std::size_t at) {
  const Role role = parameters_[at].role;
  const std::uint64_t word = values_.words[at];
  if (role == Role::kStream) {
    words_[at] = stream_ = id_of(request_.find<CUstream>(word));
  } else if (role == Role::kGraph) {
    words_[at] = id_of(request_.find<CUgraph>(word));
  } else if (role <= Role::kDevice || word == 0 || arguments_[at].form == kDevice) {
    words_[at] = word;
  } else {
    differ(function_, at);
  }
}

void Arguments::place_block(std::size_t at) {
  const auto& [tag, form, room] = arguments_[at];
  const Bytes block = values_.blocks[at];
  if (form == kDevice || form == kRefused ||
      (holds_objects(form) && block.size() % sizeof(HandleId) != 0)) {
    differ(function_, at);
  }
  if (holds_lists(form)) return place_lists(at);
  std::copy(block.begin(), block.end(), room.begin());
  words_[at] = address_of(room.data());
  if (form == kOperands) operands_.resize(words_in(block));
  for (std::size_t index = 0; holds_objects(form) && index < words_in(block); ++index) {
    const HandleId id = word_at(block, index);
    set_word(room, index, id != 0 ? find(id, form - kObjects).word : 0);
  }
}

// cuDNN copies these before it returns.
void Arguments::place_lists(std::size_t at) {
  const auto& [tag, form, room] = arguments_[at];
  const std::size_t least = form == kVectors ? 0 : kMaxScalarBytes;
  for (Reader in(values_.blocks[at]); !in.done();) {
    const Bytes bytes = in.take_sized();
    if (bytes.size() > least && bytes.size() % sizeof(std::int64_t) != 0) differ(function_, at);
    const std::size_t size = bytes.empty() ? 0 : std::max(bytes.size(), least);
    auto& list = lists_.emplace_back(size / sizeof(std::int64_t));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(list)).begin());
  }
  words_[at] = form == kVectors ? address_of(&lists_) : address_of(room.data());
  if (form == kVectors) return;
  if (lists_.size() > words_in(room)) differ(function_, at);
  for (std::size_t index = 0; index < lists_.size(); ++index) {
    set_word(room, index, lists_[index].empty() ? 0 : address_of(lists_[index].data()));
  }
}

// Each function that has scratch memory takes its context first.
void Arguments::place_scratch(std::size_t at) {
  Object& context = find(values_.words[0], parameters_[0].type);
  std::list<Buffer>& blocks = context.scratch[context.stream];
  const std::size_t size = std::max(size_of(parameters_[at], values_), kLeastBlock);
  if (blocks.empty() || blocks.back().size() < size) {
    if (size > static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))) {
      throw Refusal(Failure::kBadArgument,
                    text(function_.name, " was given a host workspace that is larger than the ",
                         "server's memory. Give it the size that it asks for"));
    }
    Buffer larger;
    larger.extend(std::bit_ceil(size));
    blocks.push_back(std::move(larger));
  }
  words_[at] = id_of(blocks.back().data());
}

void Arguments::place_operand(const Operand& operand) {
  const std::size_t at = operand.parameter;
  const bool is_array = at < parameters_.size() && arguments_[at].form == kOperands;
  if (!is_array && (at >= parameters_.size() || arguments_[at].tag != Tag::kId)) {
    throw ProtocolError("an operand belongs to no argument");
  }
  auto& slots = is_array ? operands_ : find(values_.words[at], parameters_[at].type).operands;
  if (operand.index >= slots.size()) throw Refusal(Failure::kBadArgument);
  slots[operand.index] = operand.value;
  if (is_array) set_word(arguments_[at].room, operand.index, address_of(&slots[operand.index]));
}

void Arguments::keep_struct(std::size_t at) {
  const Parameter& parameter = parameters_[at];
  const std::size_t size =
      parameter.role == Role::kStarted ? size_of(parameter, values_) : values_.blocks[at].size();
  struct_index_ =
      objects_.structs.keep({parameter.type, facts_after(function_, values_, values_.facts[at]),
                             std::string(as_text(arguments_[at].room.first(size)))});
}

void Arguments::note_changes() {
  const std::lock_guard lock(objects_.mutex);
  Handles& handles = request_.worker().handles;
  Object* changed = nullptr;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Parameter& parameter = parameters_[at];
    const HandleId id = values_.words[at];
    if (changed != nullptr && parameter.role == Role::kStream) changed->stream = stream_;
    if (changed != nullptr && arguments_[at].form == kOperands) changed->operands.swap(operands_);
    if (arguments_[at].tag == Tag::kStruct && parameter.is_changed()) keep_struct(at);
    if (arguments_[at].tag != Tag::kId) continue;
    if (parameter.role == Role::kNew) {
      handles.bind(id, Object::kKind, as_handle<void*>(made_), 0, 0,
                   std::make_shared<Object>(
                       Object{parameter.type, made_, facts_after(function_, values_, {})}));
    } else if (parameter.role == Role::kEnded) {
      handles.erase(id);
    } else if (parameter.is_changed() && (changed = look_up(id)) != nullptr) {
      changed->facts = facts_after(function_, values_, changed->facts);
    }
  }
}

void Arguments::put_results(Buffer& reply) {
  const Handles& handles = request_.worker().handles;
  const std::lock_guard lock(objects_.mutex);
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const auto& [tag, form, room] = arguments_[at];
    if (tag == Tag::kStruct && parameters_[at].is_changed()) reply.put(struct_index_);
    if (tag != Tag::kBlock || !parameters_[at].is_written()) continue;
    const auto block = room.first(values_.blocks[at].size());
    const bool has_handles = form == kStream || form >= kObjects;
    for (std::size_t index = 0; has_handles && index < words_in(block); ++index) {
      HandleId word = word_at(block, index);
      if (form != kStream) {
        word = word != 0 && !holds_objects(form)
                   ? handles.known_id(Object::kKind, as_handle<void*>(word))
                   : 0;
      } else if (!is_default_stream(word)) {
        word = handles.known_id(Kind::kStream, as_handle<void*>(word));
      }
      set_word(block, index, word);
    }
    reply.append(block);
  }
}

}  // namespace rgpu::worker::libraries
