// Objects that look, to code compiled against TensorRT's headers, like instances of its classes.
// Every virtual method is the thunk with that method's number.
#pragma once

#include <cxxabi.h>

#include <memory>
#include <span>

#include "proto/api/tensorrt/table.hpp"

namespace rgpu::trt {

// What a slot past the end of a class calls, as a cast to a class that rgpu did not make may.
inline constexpr std::size_t kNoMethod = kMaxMethods - 1;

// The virtual tables and type information of all of a table's classes.
class Vtables {
 public:
  explicit Vtables(const Table& table);

  void* of(const Class& type) { return &entries_[type.number].words[2]; }

 private:
  struct Entry {
    std::unique_ptr<abi::__class_type_info> declared;
    std::string own_name;
    std::unique_ptr<abi::__class_type_info> own;
    std::vector<const void*> words;
  };

  std::deque<Entry> entries_;
};

class Facade {
 public:
  Facade(Vtables& vtables, const Class& type);

  void* address() { return words_.data(); }

  // What its methods get as `this`: its own address, and each part's.
  std::vector<void*> receivers();

 private:
  std::size_t own_words_;
  std::vector<void*> words_;  // the object, then its parts
};

}  // namespace rgpu::trt
