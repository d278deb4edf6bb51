#include "tests/tensorrt/double/object.hpp"

#include <dlfcn.h>

#include <bit>
#include <fstream>
#include <mutex>

asm(".pushsection .rodata\n.hidden double_kernels\n.globl double_kernels\ndouble_kernels:\n"
    ".incbin \"" RGPU_DOUBLE_KERNELS "\"\n.byte 0\n.popsection");
extern "C" const char double_kernels[];

namespace rgpu::trt::test_double {
namespace {

constexpr std::int32_t kInvalidArgument = 3;

// Never destroyed, since a program may delete its objects as it exits.
struct State {
  std::mutex mutex;
  std::map<const void*, Object*> objects;
  std::vector<Object*> roots;
};

State& state() {
  static auto* const the_state = new State;
  return *the_state;
}

void handle(std::size_t number, Frame& frame) {
  const Method& method = table().methods().at(number);
  object_at(frame.get<void*>(method.self)).dispatch({method, frame});
}

// NVIDIA's bindings never call some of a plugin's methods, so a probed table leaves those
// unconfirmed. The double does call them, and takes them from the last release that has headers.
std::string with_plugin_methods(std::istream& probed) {
  const auto each_line = [](std::istream& table, const auto& visit) {
    std::string owner;
    for (std::string line; std::getline(table, line);) {
      const std::vector<std::string_view> words = split(line, ' ');
      if (words[0] == "class") owner = words[1];
      visit(text(owner, " ", words[0]), line);
    }
  };
  std::map<std::string, std::string> known;
  std::ifstream headers(RGPU_DOUBLE_TABLES "/11.1.0.txt");
  each_line(headers, [&](const std::string& slot, const std::string& line) { known[slot] = line; });
  std::string all;
  each_line(probed, [&](const std::string& slot, const std::string& line) {
    const bool is_open = slot.starts_with("IPluginV") && line.find(" ?") != std::string::npos;
    all += (is_open && known.contains(slot) ? known[slot] : line) + "\n";
  });
  return all;
}

// A table beside the library, named as the build tree's are, comes first.
std::string text_of_table() {
  const std::filesystem::path& file = own_file();
  const std::string name = file.filename();
  const std::vector<std::string_view> parts = split(name, '.');
  require(parts.size() >= 5, name, " is not named libnvinfer.so.MAJOR.MINOR.PATCH");
  const std::string wanted = text(parts[2], ".", parts[3], ".", parts[4], ".txt");
  std::ifstream stream(file.parent_path() / wanted);
  if (!stream) stream.open(RGPU_DOUBLE_TABLES "/" + wanted);
  require(stream.is_open(), "there is no table ", wanted);
  return with_plugin_methods(stream);
}

// Read on loading, while the file's name still means what it did.
[[maybe_unused]] const Table& kLoaded = table();

Vtables& vtables() {
  static auto* const the_vtables = new Vtables(table());
  return *the_vtables;
}

const Class& class_named(std::string_view name) {
  const Class* type = table().find_class(name);
  if (type == nullptr) throw Failure(text("this release has no ", name));
  return *type;
}

class HostMemory : public Object {
 public:
  explicit HostMemory(std::string bytes)
      : Object("IHostMemory", nullptr), bytes_(std::move(bytes)) {}

 private:
  bool serve(const Call& c) override {
    constexpr int kInt8 = 2;
    if (c.is("data")) return c.give(bytes_);
    if (c.is("size")) return c.give(bytes_.size());
    return c.is("type") && c.give(kInt8);
  }

  std::string bytes_;
};

}  // namespace

const std::filesystem::path& own_file() {
  static const auto* const file = [] {
    Dl_info own{};
    dladdr(reinterpret_cast<void*>(&handle), &own);
    return new std::filesystem::path(std::filesystem::canonical(own.dli_fname));
  }();
  return *file;
}

const Table& table() {
  static const Table* const the_table = [] {
    set_handler(handle);
    return new Table(text_of_table());
  }();
  return *the_table;
}

Object& object_at(const void* address) {
  const std::scoped_lock lock(state().mutex);
  const auto found = state().objects.find(address);
  if (found == state().objects.end()) throw Failure("an object is null, deleted or foreign");
  return *found->second;
}

void* global_logger() {
  const std::scoped_lock lock(state().mutex);
  return state().roots.empty() ? nullptr : state().roots.front()->logger;
}

Object* make_host_memory(std::string bytes) { return new HostMemory(std::move(bytes)); }

bool Call::is(std::string_view name) const {
  const std::string_view own = method.name;
  return own.starts_with(name) && (own.size() == name.size() || own.substr(name.size()) == "V2");
}

std::string Call::string(std::size_t index) const {
  const char* value = get<const char*>(index);
  if (value == nullptr) throw Failure("a name is null");
  return value;
}

bool Call::give_object(Object* object) const {
  return give(object != nullptr ? object->address() : nullptr);
}

bool Call::give_ids(const std::vector<const char*>& names) const {
  if (pointer(1) != nullptr) {
    std::copy_n(names.begin(), std::min<std::size_t>(names.size(), number(0)),
                get<const char**>(1));
  }
  return give(names.size());
}

Object::Object(std::string_view type, const Object* parent)
    : type_(class_named(type)), facade_(vtables(), type_) {
  if (parent != nullptr) {
    logger = parent->logger;
    allocator = parent->allocator;
    if (!type_.is_deletable) reporter_ = parent->reporter_;
    if (type_.find("setErrorRecorder") != nullptr) set_recorder(parent->recorder_);
  }
  const std::scoped_lock lock(state().mutex);
  for (void* receiver : facade_.receivers()) state().objects[receiver] = this;
  if (type == "IBuilder" || type == "IRuntime") state().roots.push_back(this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): that would fail the test
Object::~Object() {
  set_recorder(nullptr);
  const std::scoped_lock lock(state().mutex);
  for (void* receiver : facade_.receivers()) state().objects.erase(receiver);
  std::erase(state().roots, this);
}

void Object::set_recorder(void* recorder) {
  if (recorder != nullptr) call<int>("IErrorRecorder", "incRefCount", recorder);
  if (recorder_ != nullptr) call<int>("IErrorRecorder", "decRefCount", recorder_);
  recorder_ = recorder;
}

void Object::log(Severity severity, const std::string& message) const {
  if (void* target = logger != nullptr ? logger : global_logger()) {
    call("ILogger", "log", target, severity, message.c_str());
  }
}

void Object::report(const std::string& message) const {
  if (void* recorder = reporter_->recorder_) {
    call<bool>("IErrorRecorder", "reportError", recorder, kInvalidArgument, message.c_str());
  } else {
    log(kError, message);
  }
}

void Object::dispatch(const Call& c) {
  if (c.method.name == "~") {
    delete this;
    return;
  }
  try {
    require(serve(c) || serve_common(c) || serve_setting(c), kTitle, " does not implement it");
  } catch (const Failure& failure) {
    report(text(c.method.title(), ": ", failure.what()));
    const Dims invalid{.rank = c.method.result == "Dims64" ? -1 : 0};
    c.frame.set_result(c.method.result_place, &invalid);
    if (c.method.result == "i32" || c.method.result == "i64") c.give(-1);
  }
}

bool Object::serve_common(const Call& c) {
  if (c.is("getLogger")) return c.give(logger);
  if (c.is("getPImpl")) return c.give(this);
  if (c.is("getPluginRegistry")) return c.give(&plugin_registry());
  if (c.is("getErrorRecorder")) return c.give(recorder_);
  if (c.is("getAPILanguage") || c.is("getNbDLACores") || c.is("hasImplicitBatchDimension")) {
    return c.give(0);
  }
  if (c.is("setErrorRecorder")) {
    set_recorder(c.pointer(0));
  } else if (c.is("setGpuAllocator")) {
    allocator = c.pointer(0);
  } else {
    return c.method.name.ends_with("Flag") && serve_flag(c);
  }
  return true;
}

// getXFlag, setXFlag and clearXFlag work on one bit of the setting XFlags.
bool Object::serve_flag(const Call& c) {
  const bool clears = c.method.name.starts_with("clear");
  const std::string name = c.method.name.substr(clears ? 5 : 3) + "s";
  const auto flags = setting<std::uint32_t>(name);
  const std::uint32_t bit = 1U << c.number(0);
  if (c.method.name.starts_with("get")) return c.give((flags & bit) != 0);
  preset(name, clears ? flags & ~bit : flags | bit);
  return c.give(true);
}

// A pair of setX(KEY…, VALUE) and getX(KEY…), where each key is a number.
bool Object::serve_setting(const Call& c) {
  std::string name = c.method.name.substr(3);
  const Method* setter = type_.find("set" + name);
  const Method* getter = type_.find("get" + name);
  if (setter == nullptr || getter == nullptr) return false;
  if (setter->parameters.size() != getter->parameters.size() + 1) return false;
  for (std::size_t index = 0; index < getter->parameters.size(); ++index) {
    if (getter->parameters[index].type.ends_with('*')) return false;
    name += text(" ", c.number(index));
  }
  const Parameter& value = setter->parameters.back();
  const bool is_text = value.type == "char const*";
  const bool is_reference = value.type.ends_with('&');
  if (is_reference && value.type != "Dims64 const&") return false;
  if (c.method.name.starts_with("get")) {
    if (!is_text) return c.give(setting<Dims>(name));  // no setting is larger
    return c.give(settings_[name]);
  }
  if (is_text) {
    settings_[name] = c.string(c.count() - 1);
  } else {
    const void* source = is_reference ? c.pointer(c.count() - 1) : c.frame.at(value.place);
    settings_[name].assign(static_cast<const char*>(source), getter->result_place.size);
  }
  return c.give(true);
}

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  throw Failure(text("the driver gave ", name));
}

void use_device() {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuCtxGetCurrent(&context));
  if (context != nullptr) return;
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
}

Memory::Memory(void* allocator, std::size_t size) : allocator_(allocator) {
  use_device();
  check(cuCtxGetCurrent(&context_));
  if (size == 0) return;
  if (allocator_ == nullptr) {
    check(cuMemAlloc(&address_, size));
    return;
  }
  address_ = call<CUdeviceptr>("IGpuAllocator", "allocateAsync", allocator_, size, Word{256}, 0U,
                               CUstream{});
  require(address_ != 0, "the allocator gave no ", size, " bytes");
}

// NOLINTNEXTLINE(bugprone-exception-escape): that would fail the test
Memory::~Memory() {
  if (address_ == 0 || cuCtxPushCurrent(context_) != CUDA_SUCCESS) return;
  if (allocator_ == nullptr) cuMemFree(address_);
  cuCtxPopCurrent(&context_);
  if (allocator_ != nullptr) {
    call<bool>("IGpuAllocator", "deallocateAsync", allocator_, address_, CUstream{});
  }
}

void launch(const char* kernel, CUstream stream, CUdeviceptr output, std::int64_t count,
            std::vector<std::uint64_t> arguments) {
  constexpr unsigned kBlock = 64;
  static auto* const library = [] {
    CUlibrary loaded = nullptr;
    check(cuLibraryLoadData(&loaded, double_kernels, nullptr, nullptr, 0, nullptr, nullptr, 0));
    return loaded;
  }();
  if (count == 0) return;
  CUkernel function = nullptr;
  check(cuLibraryGetKernel(&function, library, kernel));
  std::vector<void*> places{&output, &count};
  for (std::uint64_t& argument : arguments) places.push_back(&argument);
  check(cuLaunchKernel(reinterpret_cast<CUfunction>(function), (count + kBlock - 1) / kBlock, 1, 1,
                       kBlock, 1, 1, 0, stream, places.data(), nullptr));
}

void launch_affine(CUstream stream, CUdeviceptr output, std::int64_t count, CUdeviceptr input,
                   float factor, float term, float floor) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  launch("affine", stream, output, count, {input, bits(factor), bits(term), bits(floor)});
}

}  // namespace rgpu::trt::test_double
