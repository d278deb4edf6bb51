// Finds what the arguments lead to.

#include "shim/libraries/arguments.hpp"

#include "proto/text.hpp"
#include "shim/driver/coherence.hpp"
#include "shim/driver/readable.hpp"

namespace rgpu::shim::libraries {

using namespace lib;

namespace {

constexpr std::size_t kMaxStructBytes = 1024;

}  // namespace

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
  Name name = values_.words[at];
  if (type.is_number) {
    const auto found = state_.numbered.find(static_cast<int>(name));
    if (found == state_.numbered.end()) throw Failed{Failure::kStaleContext};
    name = found->second;
  }
  if (name == 0) return;
  const Object* object = call_.session().find<Object>(name);
  if (object == nullptr && !type.is_context && parameter.role != Role::kEnded) {
    return find_struct(at);
  }
  if (object == nullptr || !fits(object->type, parameter.type)) {
    throw Failed{type.is_context ? Failure::kStaleContext : Failure::kBadArgument};
  }
  arguments_[at] = {Tag::kName, kPlain, name, object->state};
  values_.facts[at] = object->facts;
  if (type.is_context && !stream_) stream_ = object->stream;
}

// A stale name comes here too, and is no address.
void Arguments::find_struct(std::size_t at) {
  static constexpr std::array<std::byte, kMaxStructBytes> kZeros{};
  const Parameter& parameter = parameters_[at];
  const Bytes memory = bytes_at(as_handle<void*>(values_.words[at]), sizeof(Stamp));
  if (!is_readable(memory)) throw Failed{Failure::kBadArgument};
  arguments_[at].tag = Tag::kStruct;
  changes_struct_ = changes_struct_ || parameter.is_changed();
  if (parameter.role == Role::kStarted) {
    const std::size_t size = size_of(parameter, values_);
    if (size < sizeof(Stamp) || size > kZeros.size()) throw Failed{Failure::kBadArgument};
    values_.blocks[at] = Bytes(kZeros).first(size);
    return;
  }
  const auto stamp = Reader(memory).get<Stamp>();
  const CallersStruct* found = stamp.mark == kMark ? state_.find_struct(stamp.index) : nullptr;
  if (found == nullptr || found->type != parameter.type) throw Failed{Failure::kBadArgument};
  arguments_[at].state = ~stamp.index;
  values_.facts[at] = found->facts;
  values_.blocks[at] = std::as_bytes(std::span(found->bytes));
}

void Arguments::find_block(std::size_t at) {
  const Parameter& parameter = parameters_[at];
  const std::uint64_t address = values_.words[at];
  Argument& argument = arguments_[at];
  argument.form = static_cast<int>(evaluate(parameter.form, values_));
  if (address == 0 || argument.form == kDevice) return;

  const Bytes block = bytes_at(as_handle<void*>(address), size_of(parameter, values_));
  if (block.size() > kMaxArrayBytes) {
    reject(at, text("has over ", kMaxArrayBytes >> 10, " KiB, which is more than rgpu forwards. ",
                    "Check the count, or split the call"));
  }
  const client::Range* range = call_.session().ranges.find(address);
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

Object* Arguments::find_element(Name name, int form) const {
  Object* object = call_.session().find<Object>(name);
  if (name != 0 && (object == nullptr || !fits(object->type, form - kObjects))) {
    throw Failed{Failure::kBadArgument};
  }
  return object;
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
