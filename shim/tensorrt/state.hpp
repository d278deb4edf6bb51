// What the client knows of TensorRT's objects. All is under the connection's lock.
#pragma once

#include <set>
#include <unordered_set>

#include "proto/api/tensorrt/facade.hpp"
#include "proto/api/tensorrt/product.hpp"
#include "shim/tensorrt/fields.hpp"
#include "shim/tensorrt/inference.hpp"
#include "shim/tensorrt/weights.hpp"

namespace rgpu::shim::tensorrt {

// Made once in a process from what the server sends, and never changed or destroyed.
struct Described {
  Described(const trt::Product& of, std::string_view table, std::string_view notes)
      : product(of), interface(table, notes) {}

  // MAJOR.MINOR.PATCH
  std::string_view release() const {
    return std::string_view(interface.table().release()).substr(product.table_prefix.size());
  }

  const trt::Product& product;
  trt::Interface interface;
  trt::Vtables vtables{interface.table()};
};

// Null until a session has opened TensorRT.
extern std::atomic<Described*> described;

struct Proxy;
using Receivers = std::unordered_map<const void*, Proxy*>;

// Stands for an object of the server's. Its place is in the session's handle table.
struct Proxy : Object {
  static constexpr Kind kKind = Kind::kTensorRtObject;

  void end() override;

  const trt::Class* type = nullptr;
  std::optional<trt::Facade> facade;
  Receivers* receivers = nullptr;  // that has the facade's addresses
  Proxy* owning = nullptr;         // the one with the id `owner`
  void* logger = nullptr;

  Scope answers;
  // By key: where a result is that points at bytes. The program expects one address for those.
  std::map<std::string, trt::Word, std::less<>> kept_results;
  std::unordered_set<std::string> kept;
  std::vector<Buffer> kept_runs;
  SentWeights weights;                   // of the object and its children
  std::unique_ptr<Inference> inference;  // of an execution context

  Proxy& home() { return owning != nullptr ? *owning : *this; }
};

// A plugin's name, version and namespace.
using CreatorKey = std::array<std::string, 3>;

class State : public Part {
 public:
  // Null if the address is none of a proxy's.
  Proxy* at(const void* receiver) const;
  Proxy& adopt(HandleTable& handles, HandleId id, const trt::Class& type, HandleId owner,
               void* logger);

  Proxy library;                               // for its C functions
  std::set<const void*> programs;              // objects that the library may call
  std::vector<Buffer> spare_buffers;           // see Message
  std::map<const void*, CreatorKey> creators;  // that the program has registered
  SentFields fields;
  HandleId last_blob = 0;
  std::string variables;  // as last sent
  bool is_open = false;
  Ticket nudges = 0;
  std::atomic<bool> has_notices = false;

  // The library may call it in any run, and a deferred call cannot wait for the program.
  bool has_gpu_allocator = false;

 private:
  Receivers receivers_;
};

// A buffer that keeps its memory for a later call.
class Message : public Buffer {
 public:
  explicit Message(State& state);
  Message(const Message&) = delete;
  ~Message();

 private:
  State& state_;
};

}  // namespace rgpu::shim::tensorrt
