// Moves a call between a frame and a message. Both ends use all of it: the program calls the
// library's methods, and the library calls the program's.
#pragma once

#include <memory_resource>

#include "proto/api/tensorrt/interface.hpp"
#include "proto/api/tensorrt/wire.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::trt {

// Each function throws Refusal for arguments that cannot cross, and ProtocolError for a bad
// message.
class Marshal {
 public:
  // At the caller's end.
  Marshal(const Plan& plan, Frame& frame) : plan_(plan), frame_(frame) {}
  // At the callee's, which makes the frame.
  explicit Marshal(const Plan& plan) : plan_(plan), frame_(own_frame_) {}
  Marshal(const Marshal&) = delete;
  virtual ~Marshal() = default;

  const Plan& plan() const { return plan_; }
  Frame& frame() const { return frame_; }

  void put_arguments(Buffer& out);
  void get_results(Reader& in);

  // The message must last until put_results has returned.
  void get_arguments(Reader& in);
  void invoke(void* function, void* receiver);
  void put_results(Buffer& out);

  // Whether the result is anything but `false`.
  bool succeeded() const;

 protected:
  // For the elements from kObject on. `index` counts within an array.
  virtual void put_element(Buffer& out, const Value& value, const void* element,
                           std::size_t index) = 0;
  virtual void get_element(Reader& in, const Value& value, void* element) = 0;

  // What get_bytes gives lasts for the call, or with `kept` as long as the object.
  virtual void put_bytes(Buffer& out, Bytes bytes) = 0;
  virtual Bytes get_bytes(Reader& in, bool kept) = 0;

  // A copy that lasts as long as the object, aligned for any element.
  virtual const void* keep(Bytes bytes) = 0;

  // The data of a plugin's field, with its declared size. It lasts at least as long as the object.
  virtual void put_field(Buffer& out, Bytes data) = 0;
  virtual const void* get_field(Reader& in, const char* name, std::size_t size) = 0;

  // For the counts that need the object.
  virtual std::size_t count_by(const Count& count) = 0;

  // Writes into the caller's room.
  virtual void fill(void* room, Bytes bytes) { std::memcpy(room, bytes.data(), bytes.size()); }

  // Lasts for the call.
  void* allocate(std::size_t size) { return arena_.allocate(std::max(size, sizeof(Word))); }

  std::size_t count_of(const Value& value);

  // Strings may be null.
  virtual void put_text(Buffer& out, const char* string);
  static const char* get_text(Reader& in);

 private:
  void put_one(Buffer& out, const Value& value, const void* element, std::size_t index);
  void get_one(Reader& in, const Value& value, void* element, bool kept);
  void put_array(Buffer& out, const Value& value, const void* elements);
  std::span<std::byte> get_array(Reader& in, const Value& value, bool kept);
  void put_fields(Buffer& out, const PluginFields* collection);
  const PluginFields* get_fields(Reader& in);
  const char* kept_text(Reader& in);

  const Plan& plan_;
  std::array<Word, kMaxStackWords> own_stack_{};
  Frame own_frame_{.stack = own_stack_.data()};
  Frame& frame_;
  alignas(std::max_align_t) std::array<std::byte, 512> first_bytes_{};
  std::pmr::monotonic_buffer_resource arena_{first_bytes_.data(), first_bytes_.size()};
};

// Gives the frame what a failed call returns: false, null, -1 or an invalid shape.
void set_failure(const Plan& plan, Frame& frame);

// The bytes that so many elements of a DataType take. Throws Refusal.
std::size_t bytes_for(std::int32_t type, std::int64_t count);

// Negative if a size is not known.
std::int64_t volume_of(const Dims& dims);

}  // namespace rgpu::trt
