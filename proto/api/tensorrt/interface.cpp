#include "proto/api/tensorrt/interface.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/text.hpp"

namespace rgpu::trt {
namespace {

using Words = std::vector<std::string_view>;

template <class T>
using Named = std::pair<std::string_view, T>;

constexpr Named<Form> kForms[] = {{"in", Form::kIn},
                                  {"out", Form::kOut},
                                  {"bytes", Form::kBytes},
                                  {"kept", Form::kKept},
                                  {"room", Form::kRoom}};
constexpr Named<Element> kPointers[] = {{"address", Element::kAddress},
                                        {"tensor", Element::kTensor},
                                        {"token", Element::kToken},
                                        {"null", Element::kNull}};
constexpr Named<Element> kPaths[] = {{"library", Element::kLibrary},
                                     {"scratch", Element::kScratch},
                                     {"model", Element::kModel},
                                     {"beside", Element::kBeside}};
constexpr Named<Element> kTypes[] = {{"char const*", Element::kText},
                                     {"stream", Element::kStream},
                                     {"event", Element::kEvent},
                                     {"Weights", Element::kWeights},
                                     {"InterfaceInfo", Element::kInfo},
                                     {"PluginFieldCollection const*", Element::kFields},
                                     {"PluginFieldCollection", Element::kUnknown}};
constexpr Named<Role> kRoles[] = {
    {"asks", Role::kAsks}, {"repeats", Role::kRepeats}, {"runs", Role::kRuns}};
constexpr Named<Mark> kMarks[] = {{"gives-address", kGivesAddress},
                                  {"gives-shape", kGivesShape},
                                  {"any-shape", kAnyShape},
                                  {"executes", kExecutes},
                                  {"reads-weights", kReadsWeights},
                                  {"replaces-weights", kReplacesWeights},
                                  {"unsets-weights", kUnsetsWeights},
                                  {"names-weights", kNamesWeights},
                                  {"keeps-files", kKeepsFiles},
                                  {"of-parent", kOfParent},
                                  {"ends", kEnds},
                                  {"later", kLater},
                                  {"varies", kVaries},
                                  {"takes-creator", kTakesCreator},
                                  {"host-code", kHostCode}};

template <class T, std::size_t kCount>
std::optional<T> look_up(const Named<T> (&names)[kCount], std::string_view word) {
  for (const auto& [name, value] : names) {
    if (name == word) return value;
  }
  return std::nullopt;
}

// The part before the separator, which is removed from `words` with it.
std::string_view take_until(std::string_view& words, char separator) {
  const std::string_view first = words.substr(0, words.find(separator));
  words.remove_prefix(std::min(words.size(), first.size() + 1));
  return first;
}

Words functions_in(std::string_view notes) {
  Words found;
  for (std::string_view line : split(notes, '\n')) {
    if (take_until(line, ' ') == "function") found.push_back(line);
  }
  return found;
}

bool is_indirect(std::string_view type) { return type.ends_with('*') || type.ends_with('&'); }

std::string_view pointee(std::string_view type) {
  if (!is_indirect(type)) return "other";
  type.remove_suffix(1);
  if (type.ends_with(" const")) type.remove_suffix(6);
  return type;
}

void require(bool fits) {
  if (!fits) throw BadTable("rgpu does not know what its arguments point at in this release");
}

Count count_from(std::string_view word) {
  require(!word.empty());
  if (word == "one") return {};
  if (word == "bindings") return {Count::kBindings};
  if (word[0] > '9') return {Count::kMethod, 0, std::string(word)};
  return {Count::kParameter, number_in(word, kMaxStackWords)};
}

// `note` is what follows "N=", if anything.
Value describe(const Table& table, std::string_view type, std::string_view note) {
  Value value;
  value.is_reference = type.ends_with('&');
  std::string_view form = take_until(note, '+');
  const std::string_view word = take_until(form, ':');
  if (const auto known = look_up(kForms, word)) {
    value.form = *known;
    value.count = count_from(form);
    type = pointee(type);
  } else if (!word.empty()) {
    note = word;
  } else if (value.is_reference && table.find_class(pointee(type)) == nullptr) {
    value.form = type.ends_with(" const&") ? Form::kIn : Form::kOut;
    type = pointee(type);
  }

  value.spelling = type;
  value.type = table.find_class(pointee(type));
  const std::optional<ResultPlace> layout = table.layout_of(type);
  require(layout.has_value());
  value.size = layout.value_or(ResultPlace()).size;
  if (!note.empty()) {
    const auto element = pointee(type) == "void" ? look_up(kPointers, note)
                         : type == "char const*" ? look_up(kPaths, note)
                                                 : std::nullopt;
    value.element = element.value_or(Element::kUnknown);
  } else if (value.type != nullptr) {
    value.element = Element::kObject;
  } else {
    value.element =
        look_up(kTypes, type).value_or(is_indirect(type) ? Element::kUnknown : Element::kPlain);
  }
  require(value.element != Element::kUnknown && (value.form >= Form::kBytes) <= (type == "void"));
  return value;
}

void check_neighbours(const Plan& plan, const Value& value, bool is_result) {
  const std::vector<Value>& all = plan.parameters;
  if (value.count.by == Count::kParameter) {
    require(value.count.parameter < all.size());
    const Value& count = all[value.count.parameter];
    require((count.spelling == "i32" || count.spelling == "i64" || count.spelling == "u64") &&
            (count.form == Form::kValue || is_result));
  }
  if (value.element == Element::kBeside) {
    require(all[0].form == Form::kBytes || all[0].form == Form::kKept);
  }
  if (value.element == Element::kTensor) {
    require(all.size() > 3 && all[1].spelling == "enum" && all[2].spelling == "enum" &&
            all[3].spelling == "Dims64" && all[3].form == Form::kIn);
  }
}

}  // namespace

Interface::Interface(std::string_view table, std::string_view notes)
    : table_(table, functions_in(notes)), traits_(table_.classes().size()) {
  std::map<std::string_view, std::string_view> method_notes;
  for (std::string_view line : split(notes, '\n')) {
    if (line.empty() || line[0] == '#') continue;
    if (line.substr(0, line.find(' ')).find("::") == std::string_view::npos) {
      read_class_note(line);
    } else {
      const std::string_view title = take_until(line, ' ');
      method_notes.emplace(title.substr(title.starts_with("::") ? 2 : 0), line);
    }
  }
  for (const Class& type : table_.classes()) {
    Traits& own = traits_[type.number];
    if (!type.kind.empty()) own.kind = type.kind;
    if (type.base == nullptr) continue;
    const Traits& base = traits(*type.base);
    own.is_callback = own.is_callback || base.is_callback;
    own.is_lasting = own.is_lasting || base.is_lasting;
    if (own.kind_by.empty()) own.kind_by = base.kind_by;
  }
  for (const Method& method : table_.methods()) {
    auto found = method_notes.find(text(method.title(), "/", method.parameters.size()));
    if (found == method_notes.end()) found = method_notes.find(method.title());
    add_plan(method, found != method_notes.end() ? found->second : "");
  }
}

// A class that this release lacks is passed over.
void Interface::read_class_note(std::string_view line) {
  const std::string_view word = take_until(line, ' ');
  while (!line.empty()) {
    const Class* type = table_.find_class(take_until(line, ' '));
    Traits ignored;
    Traits& traits = type != nullptr ? traits_[type->number] : ignored;
    if (word == "callback") traits.is_callback = true;
    if (word == "lasting") traits.is_lasting = true;
    if (word == "remembers") traits.remembers = true;
    if (word == "kind") traits.kind = std::exchange(line, {});
    if (word == "kind-by") traits.kind_by = std::exchange(line, {});
  }
}

void Interface::add_plan(const Method& method, std::string_view notes) {
  Plan& plan = plans_.emplace_back(Plan{method, method.title()});
  try {
    if (!method.is_confirmed) {
      throw BadTable(text("the table of TensorRT ", table_.release(), " was made from its Python ",
                          "bindings, which do not confirm this method. On the server, run `rgpud ",
                          "libraries add-table PATH` with that release's headers"));
    }
    std::map<std::string, std::string_view, std::less<>> on_values;
    while (!notes.empty()) {
      std::string_view note = take_until(notes, ' ');
      const std::string_view word = take_until(note, '=');
      if (word == "refuse") throw BadTable(std::string(notes));
      if (word == "sets") {
        plan.role = Role::kSets;
        plan.setting = note;
      } else if (word == "weights") {
        plan.weights = number_in(note, kMaxStackWords);
      } else if (!note.empty()) {
        on_values.emplace(word, note);
      } else if (!word.empty()) {
        require(look_up(kRoles, word) || look_up(kMarks, word));
        plan.role = look_up(kRoles, word).value_or(plan.role);
        plan.marks |= look_up(kMarks, word).value_or(Mark());
      }
    }
    require(method.has_places);
    for (const Parameter& parameter : method.parameters) {
      const std::string_view note = on_values[text(plan.parameters.size())];
      plan.parameters.push_back(describe(table_, parameter.type, note));
      plan.parameters.back().place = parameter.place;
    }
    plan.result = describe(table_, method.result, on_values["result"]);
    for (const Value& value : plan.parameters) check_neighbours(plan, value, false);
    check_neighbours(plan, plan.result, true);
    require(plan.result.form != Form::kOut && on_values.size() == plan.parameters.size() + 1);
  } catch (const BadTable& error) {
    plan.refusal = error.what();
  }
  if (method.name == "~") plan.marks |= kEnds;
  const Class* whole = method.owner != nullptr ? method.owner->whole : nullptr;
  if (whole != nullptr && traits(*whole).remembers && method.is_const && !plan.has(kVaries) &&
      plan.result.element != Element::kObject) {
    plan.role = Role::kRemembers;
  }
}

const Class& Interface::class_of(void* object, const Class& declared) const {
  const std::string& method = traits(declared).kind_by;
  if (method.empty() || !traits(declared).kind.empty()) return declared;
  std::string kind;
  if (const auto number = call_by_name<std::int32_t>(declared, object, method)) {
    kind = text(*number);
  } else if (const auto info = call_by_name<InterfaceInfo>(declared, object, method)) {
    kind = info->kind != nullptr ? info->kind : "";
  }
  for (const Class& type : table_.classes()) {
    if (!kind.empty() && traits(type).kind == kind && type.is_a(&declared)) return type;
  }
  return declared;
}

}  // namespace rgpu::trt
