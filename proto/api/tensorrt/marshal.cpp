#include "proto/api/tensorrt/marshal.hpp"

#include "proto/base/text.hpp"

namespace rgpu::trt {
namespace {

constexpr std::size_t kMaxElements = 1 << 24;
constexpr std::size_t kMaxResultWords = 512;

using ResultBytes = std::array<Word, kMaxResultWords>;

// By DataType, and by PluginFieldType, whose "unknown" counts in bytes.
constexpr std::array<std::size_t, 12> kDataBits{32, 16, 8, 32, 8, 8, 8, 16, 64, 4, 4, 8};
constexpr std::array<std::size_t, 14> kFieldBits{16, 32, 64, 8, 16, 32, 8, 8 * sizeof(Dims),
                                                 8,  16, 64, 8, 4,  4};

std::size_t bytes_by(std::span<const std::size_t> bits, std::int32_t type, std::int64_t count) {
  if (static_cast<std::size_t>(type) >= bits.size() || count > std::int64_t{1} << 40) {
    throw Refusal(text("rgpu does not know the size of ", count, " values of type ", type));
  }
  return (std::max<std::int64_t>(count, 0) * bits[type] + 7) / 8;
}

const void* pointer_in(const void* element) { return *static_cast<const void* const*>(element); }

bool put_presence(Buffer& out, const void* pointer) {
  out.put<std::uint8_t>(pointer != nullptr);
  return pointer != nullptr;
}

bool get_presence(Reader& in) { return in.get<std::uint8_t>() != 0; }

std::size_t checked(std::size_t elements) {
  if (elements > kMaxElements) {
    throw Refusal(text("an array has ", elements, " elements; the limit is ", kMaxElements));
  }
  return elements;
}

}  // namespace

std::size_t bytes_for(std::int32_t type, std::int64_t count) {
  return bytes_by(kDataBits, type, count);
}

std::int64_t volume_of(const Dims& dims) {
  if (static_cast<std::size_t>(dims.rank) > dims.sizes.size()) return -1;
  std::int64_t volume = 1;
  for (const std::int64_t size : std::span(dims.sizes).first(dims.rank)) {
    if (size < 0 || __builtin_mul_overflow(volume, size, &volume)) return -1;
  }
  return volume;
}

void set_failure(const Plan& plan, Frame& frame) {
  static constexpr ResultBytes kZeros{};
  static constexpr InterfaceInfo kNoInfo{""};
  const std::string& type = plan.method.result;
  ResultBytes result{};
  if (type == "i32" || type == "i64") result[0] = ~Word{0};
  if (type == "Dims64") result[0] = UINT32_MAX;
  if (type.ends_with('&')) result[0] = reinterpret_cast<Word>(&kZeros);
  const void* source = type == "InterfaceInfo" ? static_cast<const void*>(&kNoInfo) : &result;
  frame.set_result(plan.method.result_place, source);
}

bool Marshal::succeeded() const {
  return plan_.method.result != "bool" || (frame_.integer_results[0] & 0xff) != 0;
}

std::size_t Marshal::count_of(const Value& value) {
  if (value.count.by == Count::kOne) return 1;
  if (value.count.by != Count::kParameter) return count_by(value.count);
  const Value& source = plan_.parameters[value.count.parameter];
  const void* place = frame_.at(source.place);
  if (source.form != Form::kValue) place = pointer_in(place);
  if (place == nullptr) return 0;
  Reader number(bytes_at(place, source.size));
  return std::max<std::int64_t>(
      0, source.size == 4 ? number.get<std::int32_t>() : number.get<std::int64_t>());
}

void Marshal::put_text(Buffer& out, const char* string) {
  out.put_sized(bytes_at(string, string != nullptr ? std::strlen(string) + 1 : 0));
}

const char* Marshal::get_text(Reader& in) {
  const std::string_view letters = as_text(in.take_sized());
  if (letters.empty()) return nullptr;
  if (letters.back() != '\0') throw ProtocolError("a string has no end");
  return letters.data();
}

const char* Marshal::kept_text(Reader& in) {
  const char* string = get_text(in);
  if (string == nullptr) return nullptr;
  return static_cast<const char*>(keep(bytes_at(string, std::strlen(string) + 1)));
}

void Marshal::put_fields(Buffer& out, const PluginFields* collection) {
  if (!put_presence(out, collection)) return;
  const std::int32_t count = collection->fields != nullptr ? std::max(collection->count, 0) : 0;
  out.put(count);
  for (const PluginField& field : std::span(collection->fields, count)) {
    put_text(out, field.name);
    out.put(field.type);
    out.put(field.length);
    if (!put_presence(out, field.data)) continue;
    put_field(out, bytes_at(field.data, bytes_by(kFieldBits, field.type, field.length)));
  }
}

// A plugin may go on pointing at its fields.
const PluginFields* Marshal::get_fields(Reader& in) {
  if (!get_presence(in)) return nullptr;
  const auto count = static_cast<std::int32_t>(checked(in.get<std::uint32_t>()));
  Buffer fields;
  for (std::int32_t index = 0; index < count; ++index) {
    PluginField field{kept_text(in), nullptr, in.get<std::int32_t>(), in.get<std::int32_t>()};
    if (get_presence(in)) {
      field.data = get_field(in, field.name, bytes_by(kFieldBits, field.type, field.length));
    }
    fields.put(field);
  }
  // As words, so that no padding makes equal collections differ.
  const std::array words{static_cast<Word>(count), reinterpret_cast<Word>(keep(fields.bytes()))};
  return static_cast<const PluginFields*>(keep(bytes_of(words)));
}

void Marshal::put_one(Buffer& out, const Value& value, const void* element, std::size_t index) {
  if (value.element == Element::kPlain && value.spelling == "Dims64") {
    // Padding and unused sizes would make equal shapes differ.
    const auto& dims = *static_cast<const Dims*>(element);
    out.put(dims.rank);
    out.append(bytes_at(dims.sizes.data(), std::clamp(dims.rank, 0, 8) * sizeof(std::int64_t)));
  } else if (value.element == Element::kPlain) {
    out.append(bytes_at(element, value.size));
  } else if (value.element == Element::kText) {
    put_text(out, static_cast<const char*>(pointer_in(element)));
  } else if (value.element == Element::kFields) {
    put_fields(out, static_cast<const PluginFields*>(pointer_in(element)));
  } else if (value.element == Element::kInfo) {
    const auto& info = *static_cast<const InterfaceInfo*>(element);
    put_text(out, info.kind);
    out.put(std::array{info.major, info.minor});
  } else if (value.element != Element::kNull) {
    put_element(out, value, element, index);
  } else if (pointer_in(element) != nullptr) {
    throw Refusal("it is served only with a null pointer: the server cannot use the program's");
  }
}

void Marshal::get_one(Reader& in, const Value& value, void* element, bool kept) {
  if (value.element == Element::kPlain && value.spelling == "Dims64") {
    auto* dims = new (element) Dims{in.get<std::int32_t>()};
    for (int axis = 0; axis < std::clamp(dims->rank, 0, 8); ++axis) {
      dims->sizes[axis] = in.get<std::int64_t>();
    }
  } else if (value.element == Element::kPlain) {
    if (value.size != 0) std::memcpy(element, in.take(value.size).data(), value.size);
  } else if (value.element == Element::kText) {
    new (element) const char*(kept ? kept_text(in) : get_text(in));
  } else if (value.element == Element::kFields) {
    new (element) const PluginFields*(get_fields(in));
  } else if (value.element == Element::kInfo) {
    new (element) InterfaceInfo{kept_text(in), in.get<std::int32_t>(), in.get<std::int32_t>()};
  } else if (value.element != Element::kNull) {
    get_element(in, value, element);
  }
}

void Marshal::put_array(Buffer& out, const Value& value, const void* elements) {
  const std::size_t count = checked(count_of(value));
  out.put(static_cast<std::uint32_t>(count));
  for (std::size_t index = 0; index < count; ++index) {
    put_one(out, value, static_cast<const std::byte*>(elements) + index * value.size, index);
  }
}

std::span<std::byte> Marshal::get_array(Reader& in, const Value& value, bool kept) {
  const std::size_t size = checked(in.get<std::uint32_t>()) * value.size;
  const std::span elements(static_cast<std::byte*>(allocate(size)), size);
  std::fill(elements.begin(), elements.end(), std::byte());
  for (std::size_t at = 0; at < size; at += value.size) get_one(in, value, &elements[at], kept);
  return elements;
}

void Marshal::put_arguments(Buffer& out) {
  for (const Value& value : plan_.parameters) {
    const void* place = frame_.at(value.place);
    if (value.form == Form::kValue) {
      put_one(out, value, place, 0);
    } else if (const void* pointer = pointer_in(place); !put_presence(out, pointer)) {
      continue;
    } else if (value.form == Form::kIn ||
               (value.form == Form::kOut && value.element == Element::kPlain)) {
      put_array(out, value, pointer);
    } else if (value.form == Form::kBytes || value.form == Form::kKept) {
      put_bytes(out, bytes_at(pointer, count_of(value)));
    }
  }
}

void Marshal::get_arguments(Reader& in) {
  constexpr std::size_t kAbsent = SIZE_MAX;
  constexpr std::size_t kToBeMade = SIZE_MAX - 1;
  std::pmr::vector<std::size_t> sizes(plan_.parameters.size(), kAbsent, &arena_);
  if (plan_.method.result_place.in_memory) frame_.set({}, allocate(plan_.method.result_place.size));
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    const Value& value = plan_.parameters[index];
    if (value.form == Form::kValue) {
      get_one(in, value, frame_.at(value.place), false);
    } else if (!get_presence(in)) {
      if (value.is_reference) throw Refusal("it was given a null reference");
      // A result's count is needed even if the caller does not want it.
      if (value.form == Form::kOut && value.count.by == Count::kOne) sizes[index] = kToBeMade;
    } else if (value.form == Form::kRoom ||
               (value.form == Form::kOut && value.element != Element::kPlain)) {
      sizes[index] = kToBeMade;
    } else {
      const Bytes given = value.form < Form::kBytes ? get_array(in, value, false)
                                                    : get_bytes(in, value.form == Form::kKept);
      frame_.set(value.place, given.data());
      sizes[index] = given.size();
    }
  }
  if (!in.done()) throw ProtocolError("a call is longer than its arguments");

  for (std::size_t index = 0; index < sizes.size(); ++index) {
    if (sizes[index] == kAbsent) continue;
    const Value& value = plan_.parameters[index];
    const std::size_t count = count_of(value);
    const std::size_t size = value.form < Form::kBytes ? checked(count) * value.size : count;
    if (sizes[index] == kToBeMade) {
      void* room = allocate(size);
      if (value.form == Form::kOut) std::memset(room, 0, size);
      frame_.set(value.place, room);
    } else if (sizes[index] != size) {
      throw ProtocolError("an array differs from its count");
    }
  }
}

void Marshal::invoke(void* function, void* receiver) {
  if (receiver != nullptr) frame_.set(plan_.method.self, receiver);
  trt::invoke(function, frame_, plan_.method.result_place);
}

void Marshal::put_results(Buffer& out) {
  ResultBytes result;
  frame_.get_result(plan_.method.result_place, &result);
  for (const Value& value : plan_.parameters) {
    if (value.form != Form::kOut && value.form != Form::kRoom) continue;
    const void* pointer = pointer_in(frame_.at(value.place));
    if (!put_presence(out, pointer)) continue;
    if (value.form == Form::kOut) {
      put_array(out, value, pointer);
      continue;
    }
    const auto room = static_cast<std::int64_t>(count_of(value));
    const auto said = plan_.method.result == "i64" ? static_cast<std::int64_t>(result[0]) : room;
    put_bytes(out, bytes_at(pointer, std::clamp<std::int64_t>(said, 0, room)));
  }

  const Value& value = plan_.result;
  if (value.form == Form::kValue) return put_one(out, value, &result, 0);
  const void* pointer = reinterpret_cast<const void*>(result[0]);
  if (!put_presence(out, pointer)) return;
  if (value.form == Form::kIn) return put_array(out, value, pointer);
  put_bytes(out, bytes_at(pointer, count_of(value)));
}

void Marshal::get_results(Reader& in) {
  for (const Value& value : plan_.parameters) {
    if ((value.form != Form::kOut && value.form != Form::kRoom) || !get_presence(in)) continue;
    const Bytes given =
        value.form == Form::kOut ? get_array(in, value, true) : get_bytes(in, false);
    auto* room = frame_.get<std::byte*>(value.place);
    if (room == nullptr || given.empty()) continue;
    if (value.count.by != Count::kMethod &&
        given.size() > count_of(value) * std::max<std::size_t>(value.size, 1)) {
      throw ProtocolError("an output is longer than its room");
    }
    if (value.form == Form::kRoom) {
      fill(room, given);
      continue;
    }
    // Pointers went out as null, so one that is still null was not written.
    for (std::size_t at = 0; at < given.size(); at += value.size) {
      if (value.element != Element::kPlain && pointer_in(&given[at]) == nullptr) continue;
      std::memcpy(room + at, &given[at], value.size);
    }
  }

  const Value& value = plan_.result;
  ResultBytes result;
  result[0] = 0;
  if (value.form == Form::kValue) {
    get_one(in, value, &result, true);
  } else if (!get_presence(in)) {
    result[0] = 0;
  } else if (value.form == Form::kIn) {
    result[0] = reinterpret_cast<Word>(keep(get_array(in, value, true)));
  } else {
    const Bytes bytes = get_bytes(in, true);
    if (value.count.by == Count::kParameter && bytes.size() < count_of(value)) {
      throw ProtocolError("a result is shorter than its count");
    }
    result[0] = reinterpret_cast<Word>(bytes.data());
  }
  frame_.set_result(plan_.method.result_place, &result);
}

}  // namespace rgpu::trt
