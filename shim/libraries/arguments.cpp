// Finds what the arguments lead to.

#include "shim/libraries/arguments.hpp"

#include "client/memory/coherence.hpp"
#include "client/memory/readable.hpp"
#include "proto/base/text.hpp"
#include "shim/libraries/lists.hpp"

namespace rgpu::shim::libraries {

using namespace lib;

Arguments::Arguments(Call& call, State& state, const lib::Function& function,
                     const std::uint64_t* words)
    : call_(call), state_(state), function_(function), parameters_(function.parameters()) {
  std::copy_n(words, parameters_.size(), values_.words.begin());
  bool has_addresses = false;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Parameter& parameter = parameters_[at];
    if (parameter.is_handle()) find_handle(at);
    if (parameter.role == Role::kStream) stream_ = as_handle<CUstream>(words[at]);
    has_addresses = has_addresses || parameter.role == Role::kDevice;
  }
  is_exact_ = changes_struct_;
  is_pure_ = changes_struct_ || function.mode == Mode::kAsk || function.mode == Mode::kRepeat;

  // Backwards, because an array's length may be in a later one.
  for (std::size_t at = parameters_.size(); at-- != 0;) {
    if (!parameters_[at].is_block()) continue;
    find_block(at);
    const Argument& argument = arguments_[at];
    if (argument.tag != Tag::kBlock || !parameters_[at].is_written()) continue;
    has_results_ = true;
    if (argument.form == kAddresses && has_addresses) {
      is_exact_ = true;
    } else if (argument.form != kPlain && !holds_objects(argument.form)) {
      is_pure_ = false;
    }
  }
  // Long arrays would fill the client's memory if they were remembered.
  must_wait_ = function.mode == Mode::kMake || function.mode == Mode::kWait ||
               evaluate(function.waits) != 0 || host_bytes_ > kMaxArrayBytes;
  is_pure_ = is_pure_ && !must_wait_;
  for (std::size_t at = 0; at < parameters_.size(); ++at) expose_addresses(at);
}

Arguments::~Arguments() {
  if (created_ != 0) call_.session().handles.erase(created_);
}

void Arguments::reject(std::size_t at, std::string_view cause) const {
  throw Failed{Failure::kBadArgument,
               text("argument ", at + 1, " of ", function_.name, " ", cause)};
}

void Arguments::find_handle(std::size_t at) {
  const Parameter& parameter = parameters_[at];
  const Type& type = type_of(parameter.type);
  HandleId id = values_.words[at];
  if (type.is_number) {
    const auto found = state_.numbered.find(static_cast<int>(id));
    if (found == state_.numbered.end()) throw Failed{Failure::kStaleContext};
    id = found->second;
  }
  if (id == 0) return;
  const LibraryObject* object = call_.session().find<LibraryObject>(id);
  if (object == nullptr && !type.is_context && parameter.role != Role::kEnded) {
    return find_struct(at);
  }
  if (object == nullptr || !fits(object->type, parameter.type)) {
    throw Failed{type.is_context ? Failure::kStaleContext : Failure::kBadArgument};
  }
  arguments_[at] = {Tag::kId, kPlain, id, object->state};
  values_.facts[at] = object->facts;
  if (type.is_context && !stream_) stream_ = object->stream;
}

// A stale id comes here too, and is no address.
void Arguments::find_struct(std::size_t at) {
  const Parameter& parameter = parameters_[at];
  const Bytes memory = bytes_at(as_handle<void*>(values_.words[at]), sizeof(Stamp));
  // A call's descriptors are mostly neighbours, and to ask is a system call.
  const std::uint64_t page = page_floor(values_.words[at]);
  const bool is_known =
      page == readable_page_ && values_.words[at] - page <= kPageBytes - sizeof(Stamp);
  if (!is_known && !is_readable(memory)) throw Failed{Failure::kBadArgument};
  readable_page_ = page;
  arguments_[at].tag = Tag::kStruct;
  changes_struct_ = changes_struct_ || parameter.is_changed();
  if (parameter.role == Role::kStarted) {
    if (size_of(parameter, values_) < sizeof(Stamp)) throw Failed{Failure::kBadArgument};
    return;
  }
  const auto stamp = Reader(memory).get<Stamp>();
  if (stamp.mark != kMark || stamp.type != parameter.type) throw Failed{Failure::kBadArgument};
  arguments_[at].state = ~stamp.index;
  values_.facts[at] = stamp.facts;
}

void Arguments::find_block(std::size_t at) {
  const Parameter& parameter = parameters_[at];
  const std::uint64_t address = values_.words[at];
  Argument& argument = arguments_[at];
  argument.form = static_cast<int>(evaluate(parameter.form));
  if (address == 0 || argument.form == kDevice) return;

  const Bytes block = bytes_at(as_handle<void*>(address), size_of(parameter, values_));
  if (block.size() > kMaxHostBytes - host_bytes_) {
    reject(at, text("has over ", kMaxHostBytes >> 30, " GiB, which is more than rgpu forwards. ",
                    "Check the count, or split the call"));
  }
  const Range* range = call_.session().ranges.find(address);
  if (!block.empty() &&
      (range != nullptr ? !range->host_can_use() : call_.session().addresses.is_device(address))) {
    reject(at, "is in device memory, and must be on the host. Check the pointer mode");
  }
  // The library may refuse a wrong count before it reads anything.
  if (address % kPageBytes + block.size() > kPageBytes && !is_readable(block)) {
    reject(at, "is shorter than the other arguments say. Check its count");
  }
  argument.tag = Tag::kBlock;
  values_.blocks[at] = block;
  if (argument.form == kNumbers || argument.form == kRefused) {
    if (argument.form == kRefused || !parameter.is_written()) check_setting(at);
    argument.form = kPlain;
  } else if (argument.form == kSizes) {
    sizes_at_ = at;
    argument.form = kPlain;
  } else if (argument.form == kAdvice) {
    advice_ = block;
    argument.form = kPlain;
  } else if (holds_lists(argument.form)) {
    if (!pack_lists(block, argument.form, lists_)) {
      reject(at, argument.form == kVectors
                     ? "must point at a std::vector<std::vector<int64_t>> of less than 1 GiB"
                     : "must hold the addresses of values on the host");
    }
    values_.blocks[at] = lists_.bytes();
  }
  host_bytes_ = std::min(host_bytes_ + values_.blocks[at].size(), kMaxHostBytes);
}

// For a setting that no rule knows. The library might follow an address in it on either side.
void Arguments::check_setting(std::size_t at) const {
  bool has_address = arguments_[at].form == kRefused;
  Session& session = call_.session();
  for (std::size_t index = 0; !has_address && index < words_in(values_.blocks[at]); ++index) {
    const std::uint64_t word = word_at(values_.blocks[at], index);
    has_address = session.addresses.is_device(word) ||
                  session.find<LibraryObject>(word) != nullptr ||
                  is_readable(bytes_at(as_handle<void*>(word), 1));
  }
  if (!has_address) return;
  const auto which = static_cast<int>(values_.words[function_.setting]);
  const std::string number = text("attribute ", which);
  throw Failed{
      Failure::kRefused,
      text(function_.name, " is not served for ",
           name_among(lib::libraries()[function_.library].attributes, which, number.c_str()),
           ": rgpu does not know what its pointer leads to. Do without it, or upgrade rgpu")};
}

// An address that cannot be exposed faults on the device, as one of other host memory does.
void Arguments::expose_addresses(std::size_t at) {
  const Argument& argument = arguments_[at];
  const Parameter& parameter = parameters_[at];
  if (parameter.role == Role::kDevice || argument.form == kDevice) {
    CUdeviceptr address = values_.words[at];
    if (!call_.session().addresses.is_device(address)) expose(call_, address, &address);
    values_.words[at] = address;
  } else if (holds_addresses(argument.form) && !parameter.is_written()) {
    expose_parameters(call_, values_.blocks[at]);
  }
}

LibraryObject* Arguments::find_element(HandleId id, int form) const {
  LibraryObject* object = call_.session().find<LibraryObject>(id);
  if (id != 0 && (object == nullptr || !fits(object->type, form - kObjects))) {
    throw Failed{Failure::kBadArgument};
  }
  return object;
}

const LibraryObject* Arguments::descriptor(std::size_t at) const {
  if (!parameters_[at].is_handle() || type_of(parameters_[at].type).is_context) return nullptr;
  return call_.session().find<LibraryObject>(arguments_[at].id);
}

bool Arguments::is_host_operand(std::uint64_t address) const {
  const Session& session = call_.session();
  return address != 0 && !session.addresses.is_device(address) &&
         session.ranges.find(address) == nullptr &&
         is_readable(bytes_at(as_handle<void*>(address), 1));
}

bool Arguments::tell_stream() const {
  if (parameters_.size() != 2 || !stream_ || arguments_[1].form != kStream) return false;
  if (arguments_[1].tag != Tag::kBlock) return false;
  *as_handle<CUstream*>(values_.words[1]) = *stream_;
  return true;
}

bool Arguments::has_effects() const {
  if (function_.mode != Mode::kAsk) return !changes_struct_;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    if (parameters_[at].is_changed() || holds_objects(arguments_[at].form)) return true;
  }
  return false;
}

}  // namespace rgpu::shim::libraries
