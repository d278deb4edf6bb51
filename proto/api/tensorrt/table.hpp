// The facts of one TensorRT release, as write_table.py takes them from its headers, or
// probe_table.py from its Python bindings. Both ends read the same text, so a class or method is
// named on the wire by its place in it.
//
// Format 1 is lines of words:
//
//   format 1
//   release MAJOR.MINOR.PATCH
//   struct NAME SIZE PASSING…          "memory", or "integer" or "sse" for each eight bytes
//   class NAME SIZE MANGLED [base=CLASS] [deletable] [kind=VALUE]
//   part OFFSET CLASS*                 a field of the class, through which its inline methods call
//   SLOT NAME(TYPE, …) [const] -> TYPE a virtual method that the class adds to its base's
//   SLOT ~                             its destructor; the next slot also frees the object
//
// A type is void, bool, char, enum, f32, f64, iBITS, uBITS, stream, event, a struct, a class or
// "other", followed by any of " const", "*" and "&".
//
// Format 2, which probe_table.py writes, adds a line for a slot that it could not confirm:
//
//   SLOT ?NAME() -> TYPE               is refused under that name, and fails with a value of TYPE
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "proto/api/tensorrt/frame.hpp"

namespace rgpu::trt {

struct Dims {
  std::int32_t rank = 0;
  std::array<std::int64_t, 8> sizes{};
};

struct Weights {
  std::int32_t type = 0;
  const void* values = nullptr;
  std::int64_t count = 0;
};

struct InterfaceInfo {
  const char* kind = nullptr;
  std::int32_t major = 0;
  std::int32_t minor = 0;
};

struct PluginField {
  const char* name = nullptr;
  const void* data = nullptr;
  std::int32_t type = 0;
  std::int32_t length = 0;
};

struct PluginFields {
  std::int32_t count = 0;
  const PluginField* fields = nullptr;
};

struct Class;

struct Parameter {
  std::string type;
  Place place{};
};

struct Method {
  std::size_t number = 0;
  const Class* owner = nullptr;
  std::size_t slot = 0;
  std::string name;  // "~" for a destructor
  bool is_const = false;
  bool is_confirmed = true;
  std::vector<Parameter> parameters;
  std::string result = "void";

  bool has_places = true;  // false if a type of unknown size is passed or returned by value
  Place self;
  ResultPlace result_place;

  // As a program knows it: "IRuntime::getDLACore".
  std::string title() const;
};

struct Class {
  struct Part {
    std::size_t offset = 0;
    const Class* type = nullptr;
  };

  std::size_t number = 0;
  std::string name;
  std::string mangled;
  std::size_t size = 0;
  const Class* base = nullptr;
  const Class* whole = nullptr;  // the class that has this one as a part
  bool is_deletable = false;     // by the program
  std::string kind;              // for a layer, its LayerType

  // Both begin with the base's.
  std::vector<Part> parts;
  std::vector<const Method*> slots;

  bool is_a(const Class* other) const {
    return this == other || (base != nullptr && base->is_a(other));
  }

  // Among its own methods and its parts'.
  const Method* find(std::string_view method) const;
};

struct BadTable : std::runtime_error {
  using runtime_error::runtime_error;
};

class Table {
 public:
  // Throws BadTable. `functions` are lines of methods without a slot: C functions, with no owner.
  explicit Table(std::string_view text, const std::vector<std::string_view>& functions = {});
  Table(const Table&) = delete;

  const std::string& release() const { return release_; }
  const std::deque<Class>& classes() const { return classes_; }
  const std::deque<Method>& methods() const { return methods_; }

  // Each gives null if there is none.
  const Class* find_class(std::string_view name) const;
  const Method* find_function(std::string_view name) const;

  // How a value of this type is returned, and its size. Empty if that is not known.
  std::optional<ResultPlace> layout_of(std::string_view type) const;

 private:
  void read_line(std::string_view line);
  void add_class(const std::vector<std::string_view>& words);
  void add_part(std::size_t offset, std::string_view type);
  Method& add_method(std::string_view declaration, const Class* owner);
  void assign_places(Method& method) const;

  std::string release_;
  std::map<std::string, ResultPlace, std::less<>> structs_;
  std::map<std::string_view, Class*> named_;
  std::deque<Class> classes_;
  std::deque<Method> methods_;
};

// Throws BadTable.
std::size_t number_in(std::string_view word, std::size_t limit);

// The address to give a method of this object as `this`. Null if the object has no such method.
void* receiver_of(const Method& method, const Class& type, void* object);

// What is in the method's slot.
inline void* function_of(const Method& method, void* receiver) {
  return (*static_cast<void***>(receiver))[method.slot];
}

}  // namespace rgpu::trt
