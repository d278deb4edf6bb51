// The test double's objects. Each looks like an instance of one of TensorRT's classes, laid out by
// the table of the release that the library's file is named after.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "proto/api/tensorrt/facade.hpp"
#include "proto/base/text.hpp"

namespace rgpu::trt::test_double {

inline constexpr const char* kTitle = "rgpu's TensorRT test double";

enum Severity : std::int32_t { kError = 1, kWarning, kInfo, kVerbose };

// Ends a method, which reports the text and returns its failure.
struct Failure : std::runtime_error {
  using runtime_error::runtime_error;
};

template <class... Parts>
void require(bool condition, const Parts&... otherwise) {
  if (!condition) throw Failure(text(otherwise...));
}

const Table& table();

// The double's libnvinfer.
const std::filesystem::path& own_file();

// Calls a method of an object that may be the program's.
template <class Result = void, class... Arguments>
Result call(const char* type, const char* name, void* object, Arguments... arguments) {
  void* function = function_of(*table().find_class(type)->find(name), object);
  return reinterpret_cast<Result (*)(void*, Arguments...)>(function)(object, arguments...);
}

class Object;

// Throws Failure if the address is not that of a live object.
Object& object_at(const void* address);

template <class T>
T& object_at(const void* address) {
  T* object = dynamic_cast<T*>(&object_at(address));
  if (object == nullptr) throw Failure("an argument is an object of another class");
  return *object;
}

// A method being served. Every `give` returns true, for "served".
struct Call {
  const Method& method;
  Frame& frame;

  // Also true of the method's second version.
  bool is(std::string_view name) const;
  std::size_t count() const { return method.parameters.size(); }

  template <class T>
  T get(std::size_t index) const {
    return frame.get<T>(method.parameters[index].place);
  }
  int number(std::size_t index) const { return get<std::int32_t>(index); }
  void* pointer(std::size_t index) const { return get<void*>(index); }
  const Dims& dims(std::size_t index) const { return *get<const Dims*>(index); }
  std::string string(std::size_t index) const;
  template <class T>
  T& object(std::size_t index) const {
    return object_at<T>(pointer(index));
  }

  template <class T>
  bool give(const T& value) const {
    if constexpr (std::is_convertible_v<T, Object*> && !std::is_null_pointer_v<T>) {
      return give_object(value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return give(value.c_str());
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, std::int64_t>) {
      return give(static_cast<std::int64_t>(value));
    } else {
      frame.set_result(method.result_place, static_cast<const void*>(&value));
      return true;
    }
  }
  bool give_object(Object* object) const;

  // For methods that take a capacity and an array, and return how many names there are.
  bool give_ids(const std::vector<const char*>& names) const;
};

// Device memory, from the program's allocator if it has set one.
class Memory {
 public:
  Memory(void* allocator, std::size_t size);
  Memory(const Memory&) = delete;
  ~Memory();

  CUdeviceptr address() const { return address_; }

 private:
  void* allocator_;
  CUcontext context_ = nullptr;
  CUdeviceptr address_ = 0;
};

class Object {
 public:
  // The parent gives it a logger, an error recorder and an allocator.
  Object(std::string_view type, const Object* parent);
  Object(const Object&) = delete;
  virtual ~Object();

  void* address() { return facade_.address(); }
  const Class& type() const { return type_; }

  void dispatch(const Call& call);
  void log(Severity severity, const std::string& message) const;
  void report(const std::string& message) const;

  // What a plain setter has stored, such as "Flags" for setFlags.
  template <class T>
  T setting(const std::string& name) const {
    T value{};
    const auto found = settings_.find(name);
    if (found != settings_.end()) found->second.copy(reinterpret_cast<char*>(&value), sizeof(T[1]));
    return value;
  }
  void preset(const std::string& name, std::int64_t value) {
    settings_[name].assign(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void* logger = nullptr;
  void* allocator = nullptr;

 protected:
  // False for a method that the class has no behaviour for.
  virtual bool serve(const Call& /*call*/) { return false; }

  std::map<std::string, std::string> settings_;

 private:
  bool serve_common(const Call& call);
  bool serve_flag(const Call& call);
  bool serve_setting(const Call& call);
  void set_recorder(void* recorder);

  const Class& type_;
  Facade facade_;
  const Object* reporter_ = this;  // an object that the program cannot delete uses its parent's
  void* recorder_ = nullptr;
};

Object* make_host_memory(std::string bytes);

// As NVIDIA's runtime does: keeps the thread's context, or else makes the primary one current.
void use_device();
void check(CUresult result);

// `arguments` follow the output and its count, which is the number of threads.
void launch(const char* kernel, CUstream stream, CUdeviceptr output, std::int64_t count,
            std::vector<std::uint64_t> arguments);
void launch_affine(CUstream stream, CUdeviceptr output, std::int64_t count, CUdeviceptr input,
                   float factor, float term, float floor);

// Each area's entry points.
Object* make_builder();
Object* make_runtime();
Object* make_refitter(void* engine);
Object* make_parser(void* network);
Object* make_parser_refitter(void* refitter);
Object& plugin_registry();
void* make_plugin_creator(const char* name, bool adds, bool is_v2);
void register_creator(void* creator);
void register_plugins(void* logger, const char* space);

// The logger of the oldest builder or runtime that is alive.
void* global_logger();

}  // namespace rgpu::trt::test_double
