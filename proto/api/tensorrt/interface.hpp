// A release's table with notes.txt applied: for each method, how its arguments cross the wire.
#pragma once

#include <cstdint>

#include "proto/api/tensorrt/table.hpp"

namespace rgpu::trt {

// What one value is. notes.txt describes those from kAddress on.
enum class Element : std::uint8_t {
  kUnknown,
  kPlain,
  kText,
  kInfo,
  kFields,
  kObject,
  kStream,
  kEvent,
  kWeights,
  kAddress,
  kTensor,
  kToken,
  kNull,
  kLibrary,
  kScratch,
  kModel,
  kBeside,
};

// How it is passed: by itself, or through a pointer.
enum class Form : std::uint8_t { kValue, kIn, kOut, kBytes, kKept, kRoom };

struct Count {
  enum By : std::uint8_t { kOne, kParameter, kMethod, kBindings } by = kOne;
  std::size_t parameter = 0;
  std::string method{};
};

struct Value {
  Element element = Element::kUnknown;
  Form form = Form::kValue;
  std::string_view spelling;  // of one element
  std::size_t size = 0;       // of one element
  const Class* type = nullptr;
  bool is_reference = false;
  Count count;
  Place place;
};

enum class Role : std::uint8_t { kOrdinary, kRemembers, kSets, kAsks, kRepeats, kRuns };

// The other notes of notes.txt, as bits.
enum Mark : unsigned {
  kGivesAddress = 1,
  kExecutes = 2,
  kReadsWeights = 4,
  kReplacesWeights = 8,
  kKeepsFiles = 16,
  kOfParent = 32,
  kEnds = 64,
  kLater = 128,
  kHostCode = 256,
  kVaries = 512,
  kTakesCreator = 1024,
  kUnsetsWeights = 2048,
  kNamesWeights = 4096,
  kAnyShape = 8192,
  kGivesShape = 16384,
};

struct Plan {
  const Method& method;
  std::string title;
  std::vector<Value> parameters{};
  Value result{};
  Role role = Role::kOrdinary;
  std::string setting{};                 // what kSets sets
  std::optional<std::size_t> weights{};  // which of its layer's it replaces
  unsigned marks = 0;
  std::string refusal{};  // empty if it is served

  bool has(Mark mark) const { return (marks & mark) != 0; }
};

struct Traits {
  bool is_callback = false;
  bool is_lasting = false;
  bool remembers = false;
  std::string kind;
  std::string kind_by;
};

class Interface {
 public:
  // Throws BadTable.
  Interface(std::string_view table, std::string_view notes);

  const Table& table() const { return table_; }
  const std::deque<Plan>& plans() const { return plans_; }
  const Plan& plan(const Method& method) const { return plans_[method.number]; }
  const Traits& traits(const Class& type) const { return traits_[type.number]; }

  // The most derived class that the object is known to be of. May call one of its methods.
  const Class& class_of(void* object, const Class& declared) const;

 private:
  void read_class_note(std::string_view line);
  void add_plan(const Method& method, std::string_view notes);

  Table table_;
  std::vector<Traits> traits_;
  std::deque<Plan> plans_;
};

// Calls a method that takes only integers and pointers. Empty if the class has no such method.
template <class Result>
std::optional<Result> call_by_name(const Class& type, void* object, std::string_view name,
                                   std::initializer_list<Word> arguments = {}) {
  const Method* method = type.find(name);
  if (method == nullptr || !method->has_places || method->parameters.size() > arguments.size() ||
      method->result_place.size != sizeof(Result[1])) {
    return std::nullopt;
  }
  void* receiver = receiver_of(*method, type, object);
  if (receiver == nullptr) return std::nullopt;
  Result result{};
  std::array<Word, kMaxStackWords> stack{};
  Frame frame{.stack = stack.data()};
  frame.set({}, &result);
  frame.set(method->self, receiver);
  for (std::size_t index = 0; index < method->parameters.size(); ++index) {
    frame.set(method->parameters[index].place, std::data(arguments)[index]);
  }
  invoke(function_of(*method, receiver), frame, method->result_place);
  if (!method->result_place.in_memory) frame.get_result(method->result_place, &result);
  return result;
}

}  // namespace rgpu::trt
