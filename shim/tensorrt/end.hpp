// The client's end of one call, in either direction. server/worker/api/tensorrt/end.hpp is its
// mirror image.
#pragma once

#include "proto/api/tensorrt/marshal.hpp"
#include "shim/tensorrt/state.hpp"

namespace rgpu::shim::tensorrt {

class ProgramEnd : public trt::Marshal {
 public:
  // What the arguments turned out to hold.
  struct Seen {
    std::optional<CUstream> stream;  // if it is an argument by itself
    bool has_other_handles = false;
    void* logger = nullptr;
    Proxy* first_object = nullptr;
    std::vector<HandleId> weights;  // the blob of each, or 0
    std::size_t address_at = 0;     // the place in the message of the last device address
  };

  // For a callback, `subject` only keeps the arguments.
  template <class... How>
  ProgramEnd(Exchange& exchange, Proxy& subject, How&... how)
      : Marshal(how...), exchange_(exchange), subject_(subject) {}

  const Seen& seen() const { return seen_; }

  // The whole question for this call.
  void put_call(Buffer& out);

  // The first argument, if that is a string.
  const char* first_name() const;

 private:
  void put_element(Buffer& out, const trt::Value& value, const void* element,
                   std::size_t index) override;
  void get_element(Reader& in, const trt::Value& value, void* element) override;
  void put_bytes(Buffer& out, Bytes bytes) override;
  Bytes get_bytes(Reader& in, bool kept) override;
  const void* keep(Bytes bytes) override;
  void put_field(Buffer& out, Bytes data) override;
  const void* get_field(Reader& in, const char* name, std::size_t size) override;
  std::size_t count_by(const trt::Count& count) override;

  void put_object(Buffer& out, const trt::Class& declared, void* object);
  void* get_object(Reader& in, const trt::Class& declared);
  void put_weights(Buffer& out, const trt::Weights& weights);
  trt::Weights get_weights(Reader& in);
  void put_address(Buffer& out, const trt::Value& value, void* address, std::size_t index);
  void put_model(Buffer& out, const char* path, bool is_in_file);

  Exchange& exchange_;
  Proxy& subject_;
  Seen seen_;
};

}  // namespace rgpu::shim::tensorrt
