#include "proto/api/tensorrt/table.hpp"

#include <algorithm>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"

namespace rgpu::trt {
namespace {

constexpr std::size_t kMaxSize = 4096;

void require(bool condition, const char* otherwise) {
  if (!condition) throw BadTable(otherwise);
}

}  // namespace

std::size_t number_in(std::string_view word, std::size_t limit) {
  const auto value = whole_number(word);
  if (!value || *value > limit) throw BadTable(text("\"", word, "\" is no number up to ", limit));
  return *value;
}

std::string Method::title() const {
  if (owner == nullptr) return name;
  const Class& known = owner->whole != nullptr ? *owner->whole : *owner;
  return text(known.name, "::", name, name == "~" ? known.name : "");
}

const Method* Class::find(std::string_view method) const {
  for (const Method* slot : slots) {
    if (slot->name == method && slot->is_confirmed) return slot;
  }
  for (const Part& part : parts) {
    if (const Method* found = part.type->find(method)) return found;
  }
  return nullptr;
}

Table::Table(std::string_view words, const std::vector<std::string_view>& functions) {
  const std::vector<std::string_view> lines = split(words, '\n');
  require(lines[0] == "format 1" || lines[0] == "format 2",
          "it is not of format 1 or 2, which this release of rgpu reads");
  require(lines.back().empty(), "its last line is cut short");
  for (std::size_t index = 1; index + 1 < lines.size(); ++index) {
    try {
      read_line(lines[index]);
    } catch (const BadTable& error) {
      throw BadTable(text("line ", index + 1, ": ", error.what()));
    }
  }
  for (const std::string_view function : functions) add_method(function, nullptr);
  require(!release_.empty(), "it names no release");
}

void Table::read_line(std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  require(words.size() >= 2, "it is too short");
  if (words[0] == "release") {
    release_ = words[1];
  } else if (words[0] == "struct") {
    require(words.size() >= 4, "it is too short");
    const ResultPlace layout{number_in(words[2], kMaxSize),
                             words[3] == "memory",
                             {words[3] == "sse", words.size() > 4 && words[4] == "sse"}};
    require(layout.size != 0 && layout.in_memory == (layout.size > 16), "the size does not fit");
    // A frame has no room for a second floating-point result.
    if (!layout.is_float[0] || !layout.is_float[1]) structs_.emplace(words[1], layout);
  } else if (words[0] == "class") {
    add_class(words);
  } else if (classes_.empty()) {
    throw BadTable("it belongs to no class");
  } else if (words[0] == "part") {
    add_part(number_in(words[1], kMaxSize), words.back());
  } else {
    Class& owner = classes_.back();
    require(number_in(words[0], kMaxSize) == owner.slots.size(), "a slot is missing before it");
    Method& method = add_method(line.substr(words[0].size() + 1), &owner);
    if (method.name == "~") owner.slots.push_back(&method);
    method.slot = owner.slots.size();
    owner.slots.push_back(&method);
  }
}

void Table::add_class(const std::vector<std::string_view>& words) {
  require(words.size() >= 4, "it is too short");
  Class& added = classes_.emplace_back();
  added.number = classes_.size() - 1;
  added.name = words[1];
  added.size = number_in(words[2], kMaxSize);
  added.mangled = words[3];
  for (const std::string_view word : words) {
    if (word == "deletable") added.is_deletable = true;
    if (word.starts_with("kind=")) added.kind = word.substr(5);
    if (!word.starts_with("base=")) continue;
    added.base = find_class(word.substr(5));
    require(added.base != nullptr, "its base is unknown");
    added.parts = added.base->parts;
    added.slots = added.base->slots;
  }
  require(added.size >= (added.base != nullptr ? added.base->size : sizeof(Word)),
          "the size does not fit");
  named_.emplace(added.name, &added);
}

void Table::add_part(std::size_t offset, std::string_view type) {
  Class& whole = classes_.back();
  const auto part = named_.find(type.substr(0, type.size() - 1));
  require(type.ends_with('*') && part != named_.end() && part->second != &whole,
          "the field is of no known class");
  require(offset != 0 && offset % sizeof(Word) == 0 && offset + sizeof(Word) <= whole.size,
          "the field is out of place");
  whole.parts.push_back({offset, part->second});
  part->second->whole = &whole;
}

Method& Table::add_method(std::string_view declaration, const Class* owner) {
  require(methods_.size() + 1 < kMaxMethods, "there are too many methods");
  Method& method = methods_.emplace_back();
  method.number = methods_.size() - 1;
  method.owner = owner;
  method.is_confirmed = !declaration.starts_with('?');
  if (!method.is_confirmed) declaration.remove_prefix(1);
  const std::size_t open = declaration.find('(');
  method.name = declaration.substr(0, open);
  if (method.name == "~") return method;

  const std::size_t close = declaration.find(')');
  const std::size_t arrow = declaration.find(" -> ");
  require(open < close && close < arrow && arrow != std::string_view::npos, "it is no method");
  method.is_const = declaration.substr(close).starts_with(") const");
  method.result = declaration.substr(arrow + 4);
  for (std::string_view type : split(declaration.substr(open + 1, close - open - 1), ',')) {
    if (type.starts_with(' ')) type.remove_prefix(1);
    if (!type.empty()) method.parameters.push_back({std::string(type)});
  }
  assign_places(method);
  return method;
}

void Table::assign_places(Method& method) const {
  const std::optional<ResultPlace> result = layout_of(method.result);
  method.has_places = result.has_value();
  method.result_place = result.value_or(ResultPlace());
  std::uint8_t integers = method.result_place.in_memory ? 1 : 0;
  std::uint8_t floats = 0;
  std::size_t stack = 0;
  if (method.owner != nullptr) method.self = {Place::kInteger, integers++};
  for (Parameter& parameter : method.parameters) {
    const ResultPlace layout = layout_of(parameter.type).value_or(ResultPlace());
    if (layout.size == 0 || (!layout.in_memory && layout.size > sizeof(Word))) {
      method.has_places = false;
    } else if (!layout.in_memory && layout.is_float[0] && floats < 8) {
      parameter.place = {Place::kFloat, floats++};
    } else if (!layout.in_memory && !layout.is_float[0] && integers < 6) {
      parameter.place = {Place::kInteger, integers++};
    } else {
      parameter.place = {Place::kStack, static_cast<std::uint8_t>(stack)};
      stack += (layout.size + sizeof(Word) - 1) / sizeof(Word);
    }
  }
  if (stack > kMaxStackWords) method.has_places = false;
}

std::optional<ResultPlace> Table::layout_of(std::string_view type) const {
  static constexpr std::pair<std::string_view, std::size_t> kScalars[] = {
      {"void", 0}, {"bool", 1}, {"char", 1},   {"i8", 1},   {"u8", 1},  {"i16", 2},
      {"u16", 2},  {"enum", 4}, {"i32", 4},    {"u32", 4},  {"f32", 4}, {"i64", 8},
      {"u64", 8},  {"f64", 8},  {"stream", 8}, {"event", 8}};
  if (type.ends_with('*') || type.ends_with('&')) return ResultPlace{sizeof(Word)};
  for (const auto& [name, size] : kScalars) {
    if (name == type) return ResultPlace{size, false, {name[0] == 'f', false}};
  }
  const auto found = structs_.find(type);
  if (found == structs_.end()) return std::nullopt;
  return found->second;
}

const Class* Table::find_class(std::string_view name) const {
  const auto found = named_.find(name);
  return found != named_.end() ? found->second : nullptr;
}

const Method* Table::find_function(std::string_view name) const {
  const auto found = std::find_if(methods_.rbegin(), methods_.rend(), [&](const Method& method) {
    return method.owner == nullptr && method.name == name;
  });
  return found != methods_.rend() ? &*found : nullptr;
}

void* receiver_of(const Method& method, const Class& type, void* object) {
  if (type.is_a(method.owner)) return object;
  for (const Class::Part& part : type.parts) {
    if (part.type == method.owner) return static_cast<void**>(object)[part.offset / sizeof(Word)];
  }
  return nullptr;
}

}  // namespace rgpu::trt
