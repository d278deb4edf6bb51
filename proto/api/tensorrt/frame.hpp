// The registers and stack of one call, by the System V ABI for x86-64. With these, a method whose
// signature is known only from a table can be both called and implemented.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace rgpu::trt {

using Word = std::uint64_t;

inline constexpr std::size_t kMaxStackWords = 32;
inline constexpr std::size_t kMaxMethods = 4096;

// Where an argument is.
struct Place {
  enum Bank : std::uint8_t { kInteger, kFloat, kStack } bank = kInteger;
  std::uint8_t index = 0;
};

// Where a result is: in memory that the caller gives, or each eight bytes in a register.
struct ResultPlace {
  std::size_t size = 0;
  bool in_memory = false;
  std::array<bool, 2> is_float{};
};

// The thunks in frame.cpp know this layout.
struct Frame {
  std::array<Word, 6> integers{};
  std::array<Word, 8> floats{};
  Word* stack = nullptr;
  std::array<Word, 2> integer_results{};
  Word float_result = 0;

  void* at(Place place) {
    return place.bank == Place::kInteger ? &integers[place.index]
           : place.bank == Place::kFloat ? &floats[place.index]
                                         : &stack[place.index];
  }

  template <class T>
  T get(Place place) {
    T value;
    std::memcpy(&value, at(place), sizeof(T[1]));
    return value;
  }

  template <class T>
  void set(Place place, const T& value) {
    std::memcpy(at(place), &value, sizeof(T[1]));
  }

  void get_result(const ResultPlace& place, void* value) const;
  void set_result(const ResultPlace& place, const void* value);
};

// `frame.stack` must have kMaxStackWords.
void invoke(void* function, Frame& frame, const ResultPlace& result);

// A function that passes its caller's frame, and this number, to the handler. Each program or
// library that links this file has one handler.
using Handler = void (*)(std::size_t number, Frame& frame);
void* thunk(std::size_t number);
void set_handler(Handler handler);

}  // namespace rgpu::trt
