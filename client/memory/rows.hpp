// The host's side of a copy: bytes that travel without gaps, and may lie in rows and slices.
#pragma once

#include <algorithm>

#include "proto/wire/codec.hpp"

namespace rgpu::client {

class Rows {
 public:
  Rows(Bytes bytes = {}) : Rows(bytes.data(), bytes.size(), 1, 1, 0, 0) {}
  Rows(std::span<std::byte> bytes) : Rows(Bytes(bytes)) {}
  Rows(const void* first, std::size_t width, std::size_t height, std::size_t depth,
       std::size_t pitch, std::size_t slice)
      : first_(static_cast<std::byte*>(const_cast<void*>(first))),
        width_(width),
        height_(height),
        pitch_(pitch),
        slice_(slice),
        size_(width * height * depth) {}

  std::size_t size() const { return size_; }
  std::size_t pitch() const { return pitch_; }
  std::size_t slice() const { return slice_; }

  // Some of the bytes, counted without the gaps.
  Rows part(std::size_t offset, std::size_t size) const {
    Rows rows = *this;
    rows.start_ += offset;
    rows.size_ = size;
    return rows;
  }

  // From the first byte to the last, with the gaps.
  std::span<std::byte> extent() const {
    if (start_ + size_ <= width_) return {first_ + start_, size_};
    return {at(start_), size_ == 0 ? at(start_) : at(start_ + size_ - 1) + 1};
  }
  bool is_contiguous() const { return extent().size() == size_; }

  void gather(std::span<std::byte> to) const {
    for_each_run([&](std::byte* run, std::size_t offset, std::size_t length) {
      std::memcpy(&to[offset], run, length);
    });
  }
  void scatter(Bytes from) const {
    for_each_run([&](std::byte* run, std::size_t offset, std::size_t length) {
      std::memcpy(run, &from[offset], length);
    });
  }

 private:
  std::byte* at(std::size_t place) const {
    const std::size_t row = place / width_;
    return first_ + row / height_ * slice_ + row % height_ * pitch_ + place % width_;
  }

  template <class Visit>
  void for_each_run(Visit visit) const {
    if (size_ == 0) return;
    std::size_t x = start_ % width_;
    std::size_t y = start_ / width_ % height_;
    std::size_t z = start_ / width_ / height_;
    for (std::size_t offset = 0; offset < size_; x = 0) {
      const std::size_t length = std::min(width_ - x, size_ - offset);
      visit(first_ + z * slice_ + y * pitch_ + x, offset, length);
      offset += length;
      if (++y < height_) continue;
      y = 0;
      ++z;
    }
  }

  std::byte* first_;
  std::size_t width_, height_, pitch_, slice_;
  std::size_t start_ = 0;
  std::size_t size_;
};

}  // namespace rgpu::client
