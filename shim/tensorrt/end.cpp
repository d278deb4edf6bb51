#include "shim/tensorrt/end.hpp"

#include "client/call/events.hpp"
#include "client/memory/coherence.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/text.hpp"
#include "shim/tensorrt/files.hpp"
#include "shim/tensorrt/plugins.hpp"

namespace rgpu::shim::tensorrt {

using namespace trt;

namespace {

const Interface& interface() { return described.load()->interface; }

// Calls the program's own object.
std::string plugin_name(const Class& declared, void* object) {
  constexpr Word kCore = 0;
  const Class* type = &interface().class_of(object, declared);
  if (const auto core = call_by_name<void*>(*type, object, "getCapabilityInterface", {kCore})) {
    object = *core;
    type = interface().table().find_class("IPluginV3OneCore");
  }
  for (const char* method : {"getPluginName", "getPluginType"}) {
    if (object == nullptr || type == nullptr) break;
    const char* name = call_by_name<const char*>(*type, object, method).value_or(nullptr);
    if (name != nullptr) return name;
  }
  return declared.name;
}

void put_words(Buffer& out, std::string_view words) {
  out.put_sized(bytes_at(words.data(), words.size()));
}

}  // namespace

void ProgramEnd::put_call(Buffer& out) {
  out.put(Ask::kCall);
  out.put(static_cast<std::uint16_t>(plan().method.number));
  out.put(subject_.id);
  put_arguments(out);
}

const char* ProgramEnd::first_name() const {
  const std::vector<Value>& all = plan().parameters;
  if (all.empty() || all[0].element != Element::kText || all[0].form != Form::kValue)
    return nullptr;
  return frame().get<const char*>(all[0].place);
}

void ProgramEnd::put_element(Buffer& out, const Value& value, const void* element,
                             std::size_t index) {
  if (value.element == Element::kWeights) {
    return put_weights(out, *static_cast<const Weights*>(element));
  }
  void* pointer = *static_cast<void* const*>(element);
  const auto* path = static_cast<const char*>(pointer);
  switch (value.element) {
    case Element::kObject:
      return put_object(out, *value.type, pointer);
    case Element::kAddress:
    case Element::kTensor:
      return put_address(out, value, pointer, index);
    case Element::kLibrary:
      if (path == nullptr) return put_text(out, path);
      return put_text(out, bring_library(exchange_, path, LibraryUse::kByPath).c_str());
    case Element::kModel:
    case Element::kBeside:
      return put_model(out, path, value.element == Element::kModel);
    case Element::kScratch:
      put_text(out, path);
      if (path != nullptr) out.put(std::array<std::uint32_t, 2>{});  // no name, and no files
      return;
    case Element::kEvent:
      lose_track(exchange_.call(), static_cast<CUevent>(pointer));
      break;
    default:
      break;
  }
  if (value.element == Element::kStream && value.form == Form::kValue) {
    seen_.stream = static_cast<CUstream>(pointer);
  } else {
    seen_.has_other_handles = true;
  }
  out.put(address_of(pointer));
}

void ProgramEnd::get_element(Reader& in, const Value& value, void* element) {
  if (value.element == Element::kWeights) {
    new (element) Weights(get_weights(in));
  } else if (value.element == Element::kObject) {
    new (element) void*(get_object(in, *value.type));
  } else if (value.element == Element::kTensor && in.get<std::uint8_t>() != 0) {
    new (element) const void*(get_bytes(in, false).data());
  } else {
    new (element) Word(in.get<Word>());
  }
}

void ProgramEnd::put_object(Buffer& out, const Class& declared, void* object) {
  State& state = exchange_.state();
  if (object == nullptr) return out.put(HandleId{0});
  if (Proxy* proxy = state.at(object)) {
    if (seen_.first_object == nullptr) seen_.first_object = proxy;
    return out.put(proxy->id);
  }
  const Traits& traits = interface().traits(declared);
  if (!traits.is_callback && !traits.is_lasting) {
    throw Refusal(text("it was given an ", declared.name, " that is destroyed, or was never one"));
  }
  const Class* type = nullptr;
  {
    const Unlocked unlocked(exchange_.call().lock());
    if (!traits.is_callback) {
      throw Refusal(text("the plugin ", plugin_name(declared, object), " is implemented in this ",
                         "program, but TensorRT runs on the server. Build it as a library. Put "
                         "that in the plugins/ folder beside the server's libnvinfer, or load it "
                         "here and start rgpud with RGPU_TENSORRT_HOST_CODE=1"));
    }
    type = &interface().class_of(object, declared);
  }
  state.programs.insert(object);
  if (declared.name == "ILogger") seen_.logger = object;
  if (declared.name == "IGpuAllocator") state.has_gpu_allocator = true;
  out.put(id_of(object));
  out.put(static_cast<std::uint16_t>(type->number));
}

void* ProgramEnd::get_object(Reader& in, const Class& declared) {
  const auto id = in.get<HandleId>();
  if (id == 0 || interface().traits(declared).is_callback) return reinterpret_cast<void*>(id);
  const Class& type = interface().table().classes().at(in.get<std::uint16_t>());
  void* logger = seen_.logger != nullptr ? seen_.logger : subject_.logger;
  return exchange_.state()
      .adopt(exchange_.call().session().handles, id, type, in.get<HandleId>(), logger)
      .facade->address();
}

void ProgramEnd::put_weights(Buffer& out, const Weights& weights) {
  out.put(weights.type);
  out.put(weights.count);
  const Session& session = exchange_.call().session();
  const Word address = address_of(weights.values);
  const Range* range = session.ranges.find(address);
  if (address == 0 ||
      (range != nullptr ? !range->on_host() : session.addresses.is_device(address))) {
    seen_.weights.push_back(0);
    out.put(Carried::kDirectly);
    return out.put(address);
  }
  Proxy& home = subject_.home();
  const Bytes values = bytes_at(weights.values, bytes_for(weights.type, weights.count));
  seen_.weights.push_back(home.weights.send(exchange_, home.id, values));
  out.put(Carried::kInBlob);
  out.put(seen_.weights.back());
}

Weights ProgramEnd::get_weights(Reader& in) {
  const auto type = in.get<std::int32_t>();
  const auto count = in.get<std::int64_t>();
  const auto carried = in.get<Carried>();
  const auto word = in.get<Word>();
  if (carried == Carried::kDirectly) return {type, reinterpret_cast<void*>(word), count};
  return {type, subject_.home().weights.receive(exchange_, word, bytes_for(type, count)), count};
}

void ProgramEnd::put_address(Buffer& out, const Value& value, void* address, std::size_t index) {
  Inference::Tensor* tensor = nullptr;
  if (Inference* inference = subject_.inference.get()) {
    if (value.count.by == Count::kBindings) tensor = &inference->tensors(exchange_).at(index);
    if (plan().setting == "address") tensor = inference->tensor(exchange_, first_name());
  }
  Call& call = exchange_.call();
  CUdeviceptr device = address_of(address);
  const bool is_on_host = tensor != nullptr && tensor->facts.is_on_host != 0 && address != nullptr;
  if (!is_on_host && !call.session().addresses.is_device(device)) expose(call, device, &device);
  if (tensor != nullptr) {
    tensor->has_address = true;
    tensor->address = address;
    tensor->device = device;
  }
  out.put(is_on_host ? Carried::kInBlob : Carried::kDirectly);
  if (!is_on_host) seen_.address_at = out.size();
  out.put<Word>(is_on_host ? tensor->blob : device);
}

// The server is always given a path, so that its parser looks for no file elsewhere. What cannot be
// read here is left out, and the parser says that it is missing.
void ProgramEnd::put_model(Buffer& out, const char* path, bool is_in_file) {
  const std::string whole = path != nullptr ? path : "";
  const std::string folder = whole.substr(0, whole.rfind('/') + 1);
  const std::string name = whole.substr(folder.size());
  const File model(is_in_file ? whole : "");
  Bytes contents = model.bytes();
  if (const Value& first = plan().parameters[0]; !is_in_file) {
    const void* given = frame().get<const void*>(first.place);
    contents = bytes_at(given, given != nullptr ? count_of(first) : 0);
  }
  put_text(out, folder.c_str());
  put_words(out, name.empty() || name == ".." ? "model.onnx" : name);
  const std::size_t count_at = out.size();
  std::uint32_t count = 0;
  out.put(count);
  const auto put_file = [&](const std::string& relative, const File& file) {
    if (!file.is_open()) return;
    put_words(out, relative);
    put_bytes(out, file.bytes());
    ++count;
  };
  put_file(name, model);
  for (const std::string& relative : external_files(contents)) {
    // A model must not make the program send whatever file it names.
    const std::vector<std::string_view> steps = split(relative, '/');
    if (steps[0].empty() || std::find(steps.begin(), steps.end(), "..") != steps.end()) {
      throw Refusal(text("the model's weights in '", relative, "' are outside its folder. Save it ",
                         "with its weights beside it"));
    }
    put_file(relative, File(folder + relative));
  }
  std::memcpy(out.data() + count_at, &count, sizeof count);
}

void ProgramEnd::put_bytes(Buffer& out, Bytes bytes) {
  if (!bytes.empty() && !is_mapped(bytes)) {
    throw Refusal("its buffer is not in the program's memory. Check the size");
  }
  const bool is_short = bytes.size() <= kMaxInline;
  out.put(is_short ? Carried::kDirectly : Carried::kInBlob);
  if (is_short) return out.put_sized(bytes);
  out.put(exchange_.stage_blob(bytes));
}

Bytes ProgramEnd::get_bytes(Reader& in, bool kept) {
  const bool is_short = in.get<Carried>() == Carried::kDirectly;
  const Bytes given = is_short ? in.take_sized() : Bytes();
  const HandleId blob = is_short ? 0 : in.get<HandleId>();
  const std::size_t size = is_short ? given.size() : in.get<std::uint64_t>();
  Buffer lasting;
  const std::span room(
      kept ? lasting.extend(size + 1).data() : static_cast<std::byte*>(allocate(size)), size);
  std::copy(given.begin(), given.end(), room.begin());
  if (!is_short) exchange_.read_blob(blob, room);
  if (kept) subject_.kept_runs.push_back(std::move(lasting));
  return room;
}

const void* ProgramEnd::keep(Bytes bytes) {
  return subject_.kept.emplace(as_text(bytes)).first->data();
}

void ProgramEnd::put_field(Buffer& out, Bytes data) { exchange_.state().fields.put(out, data); }

const void* ProgramEnd::get_field(Reader& in, const char* /*name*/, std::size_t size) {
  const Bytes data = in.take_sized();
  if (data.size() != size) throw ProtocolError("a plugin's field differs from its length");
  return exchange_.state().fields.keep(data);
}

std::size_t ProgramEnd::count_by(const Count& count) {
  if (count.by != Count::kBindings || !subject_.inference) {
    throw Refusal("the client does not know the size of an argument");
  }
  return subject_.inference->tensors(exchange_).size();
}

}  // namespace rgpu::shim::tensorrt
