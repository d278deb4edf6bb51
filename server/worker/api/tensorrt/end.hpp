// The worker's end of one call, in either direction. shim/tensorrt/end.hpp is its mirror image.
#pragma once

#include "proto/api/tensorrt/marshal.hpp"
#include "server/worker/api/tensorrt/library.hpp"
#include "server/worker/api/tensorrt/objects.hpp"
#include "server/worker/api/tensorrt/sent_libraries.hpp"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

class ServerEnd : public trt::Marshal {
 public:
  struct Setting {
    const TensorRtLibrary& library;
    const SentLibraries& libraries;
    TensorRtObjects& objects;
    TensorRtObjects::Object subject;
  };

  template <class... How>
  explicit ServerEnd(Setting setting, How&... how)
      : Marshal(how...),
        library_(setting.library),
        libraries_(setting.libraries),
        objects_(setting.objects),
        subject_(std::move(setting.subject)) {}

  // One call may span several commands. This is the one that is being served.
  void serve_in(Request& request) { request_ = &request; }

  const TensorRtObjects::Object& subject() const { return subject_; }

 private:
  void put_element(Buffer& out, const trt::Value& value, const void* element,
                   std::size_t index) override;
  void get_element(Reader& in, const trt::Value& value, void* element) override;
  void put_bytes(Buffer& out, Bytes bytes) override;
  Bytes get_bytes(Reader& in, bool kept) override;
  const void* keep(Bytes bytes) override { return objects_.keep(*subject_, bytes); }
  void put_field(Buffer& out, Bytes data) override;
  const void* get_field(Reader& in, const char* name, std::size_t size) override;
  std::size_t count_by(const trt::Count& count) override;
  void fill(void* room, Bytes bytes) override;
  void put_text(Buffer& out, const char* string) override;

  void put_object(Buffer& out, const trt::Class& declared, void* address);
  void* get_object(Reader& in, const trt::Value& value);
  void put_weights(Buffer& out, const trt::Weights& weights);
  trt::Weights get_weights(Reader& in);
  void put_tensor(Buffer& out, const void* address);
  const void* get_address(Reader& in);
  const char* get_path(Reader& in, trt::Element element);
  void hold(std::shared_ptr<const void> thing, bool kept);

  const TensorRtLibrary& library_;
  const SentLibraries& libraries_;
  TensorRtObjects& objects_;
  TensorRtObjects::Object subject_;
  Request* request_ = nullptr;
  HandleId first_object_ = 0;
  std::vector<std::shared_ptr<const void>> held_;
};

}  // namespace rgpu::worker
