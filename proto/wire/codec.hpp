// Writes and reads the values inside frames. Nothing is aligned, and every read is checked.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "proto/wire/wire.hpp"

namespace rgpu {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_at(const void* data, std::size_t size) {
  return {static_cast<const std::byte*>(data), size};
}

template <class T>
Bytes bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>);
  return bytes_at(&value, sizeof value);
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline bool overlap(Bytes a, Bytes b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

// Growable bytes that, unlike a vector's, are not zeroed before they are written.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    data_ = std::move(other.data_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  std::byte* data() { return data_.get(); }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Bytes bytes() const { return {data_.get(), size_}; }
  void clear() { size_ = 0; }
  void shorten_to(std::size_t size) { size_ = std::min(size_, size); }

  std::span<std::byte> extend(std::size_t more) {
    if (more > capacity_ - size_) grow(size_ + more);
    size_ += more;
    return {data_.get() + size_ - more, more};
  }

  void append(Bytes bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()).data(), bytes.data(), bytes.size());
  }

  template <class T>
  void put(const T& value) {
    append(bytes_of(value));
  }

  void put_sized(Bytes bytes) {
    put(static_cast<std::uint32_t>(bytes.size()));
    append(bytes);
  }

 private:
  void grow(std::size_t needed) {
    const std::size_t capacity = std::max({needed, 2 * capacity_, std::size_t{128}});
    std::unique_ptr<std::byte[]> larger(new std::byte[capacity]);
    if (size_ != 0) std::memcpy(larger.get(), data_.get(), size_);
    data_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<std::byte[]> data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

class Reader {
 public:
  explicit Reader(Bytes bytes = {}) : rest_(bytes) {}

  Bytes rest() const { return rest_; }
  bool done() const { return rest_.empty(); }

  Bytes take(std::size_t size) {
    if (size > rest_.size()) throw ProtocolError("a message ends before its contents do");
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  Bytes take_sized() { return take(get<std::uint32_t>()); }

  template <class T>
  T get() {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>);
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

 private:
  Bytes rest_;
};

}  // namespace rgpu
