// What a command's pointer arguments point at, while the driver runs it.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "proto/wire/codec.hpp"
#include "proto/wire/handle_kind.hpp"

namespace rgpu::worker {

// A value that the caller may have given no pointer to, in which case the driver too gets null.
template <class T>
struct Out {
  bool wanted = false;
  T value{};
  T* get() { return wanted ? &value : nullptr; }
};

template <class Handle>
struct NewHandle : Out<Handle> {
  HandleId id = 0;
};

struct Text {
  static constexpr int kLongest = 1023;

  bool wanted = false;
  int capacity = 0;
  std::array<char, kLongest + 1> letters{};
  char* get() { return wanted ? letters.data() : nullptr; }

  // Takes the caller's capacity, and lowers it to ours if need be.
  void reserve(int& length) { capacity = length = std::min(length, kLongest); }
};

template <class T>
struct Elements {
  bool wanted = false;
  std::vector<T> values;
  T none{};
  T* get() { return !wanted ? nullptr : values.empty() ? &none : values.data(); }

  // The count that the driver will be given.
  void expect(std::size_t count) const {
    if (wanted && count != values.size()) throw ProtocolError("an array differs from its count");
  }
};

// Copies, since nothing in a command is aligned.
template <class T>
std::vector<T> elements_of(Bytes bytes) {
  std::vector<T> elements;
  for (Reader reader(bytes); !reader.done();) elements.push_back(reader.get<T>());
  return elements;
}

}  // namespace rgpu::worker
