#include "server/worker/api/tensorrt/end.hpp"

#include "proto/api/driver/errors.hpp"
#include "proto/base/text.hpp"
#include "server/worker/api/tensorrt/fields.hpp"

namespace rgpu::worker {

using namespace trt;

void ServerEnd::put_element(Buffer& out, const Value& value, const void* element, std::size_t) {
  if (value.element == Element::kWeights) {
    return put_weights(out, *static_cast<const Weights*>(element));
  }
  void* pointer = *static_cast<void* const*>(element);
  switch (value.element) {
    case Element::kObject:
      return put_object(out, *value.type, pointer);
    case Element::kStream:
      return out.put(request_->identify(static_cast<CUstream>(pointer)));
    case Element::kEvent:
      return out.put(request_->identify(static_cast<CUevent>(pointer)));
    case Element::kTensor:
      return put_tensor(out, pointer);
    case Element::kToken:
      objects_.note_foreign(pointer);
      return out.put(address_of(pointer));
    case Element::kAddress:
      return out.put(address_of(pointer));
    default:
      throw Refusal("a path of the server's means nothing to the program");
  }
}

void ServerEnd::get_element(Reader& in, const Value& value, void* element) {
  const void* pointer = nullptr;
  try {
    switch (value.element) {
      case Element::kWeights:
        new (element) Weights(get_weights(in));
        return;
      case Element::kObject:
        pointer = get_object(in, value);
        break;
      case Element::kStream:
        pointer = request_->find<CUstream>(in.get<HandleId>());
        break;
      case Element::kEvent:
        pointer = request_->find<CUevent>(in.get<HandleId>());
        break;
      case Element::kAddress:
      case Element::kTensor:
        pointer = get_address(in);
        break;
      case Element::kToken:
        pointer = reinterpret_cast<void*>(in.get<Word>());
        if (pointer != nullptr && !objects_.is_foreign(pointer)) {
          throw Refusal("it was given a handle that the library did not make");
        }
        break;
      default:
        pointer = get_path(in, value.element);
    }
  } catch (const Rejection&) {
    throw Refusal("it was given a stream or event that is destroyed, or never was one");
  }
  new (element) const void*(pointer);
}

void ServerEnd::put_object(Buffer& out, const Class& declared, void* address) {
  if (address == nullptr) return out.put(HandleId{0});
  if (library_.interface().traits(declared).is_callback) {
    const auto programs = objects_.programs_at(address);
    if (!programs) throw Refusal(text("the library's own ", declared.name, " is not served"));
    return out.put(programs->id);
  }
  const HandleId owner = plan().has(kOfParent) ? subject_->parent : objects_.home_of(*subject_);
  const auto object = objects_.identify(address, declared, owner, first_object_);
  out.put(object->id);
  out.put(static_cast<std::uint16_t>(object->type->number));
  out.put(object->owner);
}

void* ServerEnd::get_object(Reader& in, const Value& value) {
  const auto id = in.get<HandleId>();
  if (id == 0 && value.is_reference) throw Refusal("it was given a null reference");
  if (id == 0) return nullptr;
  if (library_.interface().traits(*value.type).is_callback) {
    const std::deque<Class>& classes = library_.interface().table().classes();
    const auto number = in.get<std::uint16_t>();
    if (number >= classes.size() || !classes[number].is_a(value.type)) {
      throw ProtocolError("a callback is of the wrong class");
    }
    return objects_.programs(id, classes[number])->address;
  }
  const auto object = objects_.find(id);
  if (!object->type->is_a(value.type)) {
    throw Refusal(text("it was given an ", object->type->name, " for an ", value.type->name));
  }
  if (first_object_ == 0) first_object_ = id;
  return object->address;
}

void ServerEnd::put_weights(Buffer& out, const Weights& weights) {
  out.put(weights.type);
  out.put(weights.count);
  if (weights.values == nullptr || objects_.is_foreign(weights.values)) {
    out.put(Carried::kDirectly);
    return out.put(address_of(weights.values));
  }
  const Bytes values = bytes_at(weights.values, bytes_for(weights.type, weights.count));
  out.put(Carried::kInBlob);
  out.put(objects_.blob_for(values, objects_.home_of(*subject_)));
}

Weights ServerEnd::get_weights(Reader& in) {
  Weights weights;
  weights.type = in.get<std::int32_t>();
  weights.count = in.get<std::int64_t>();
  if (in.get<Carried>() == Carried::kDirectly) {
    weights.values = reinterpret_cast<void*>(in.get<Word>());
    objects_.note_foreign(weights.values);
    return weights;
  }
  const auto blob = objects_.find_blob(in.get<HandleId>());
  if (blob->bytes.size() != bytes_for(weights.type, weights.count) || !blob->has_owner) {
    throw ProtocolError("weights differ from their count");
  }
  weights.values = blob->bytes.data();
  return weights;
}

void ServerEnd::put_tensor(Buffer& out, const void* address) {
  constexpr std::int32_t kOnHost = 1;
  const std::vector<Value>& next = plan().parameters;
  const bool is_bytes = address != nullptr && frame().get<std::int32_t>(next[1].place) == kOnHost;
  out.put<std::uint8_t>(is_bytes);
  if (!is_bytes) return out.put(address_of(address));
  const std::int64_t count = volume_of(*frame().get<const Dims*>(next[3].place));
  put_bytes(out, bytes_at(address, bytes_for(frame().get<std::int32_t>(next[2].place), count)));
}

const void* ServerEnd::get_address(Reader& in) {
  const auto carried = in.get<Carried>();
  const auto word = in.get<Word>();
  if (carried == Carried::kDirectly) return reinterpret_cast<void*>(word);
  return objects_.find_blob(word)->bytes.data();
}

const char* ServerEnd::get_path(Reader& in, Element element) {
  const char* given = get_text(in);
  if (given == nullptr) return nullptr;
  std::string path;
  if (element == Element::kLibrary) {
    path = libraries_.find(given);
  } else {
    const auto scratch = std::make_shared<Scratch>(given);
    hold(scratch, element == Element::kScratch || plan().has(kKeepsFiles));
    path = scratch->path_of(as_text(in.take_sized()));
    for (auto files = in.get<std::uint32_t>(); files != 0; --files) {
      const std::string_view name = as_text(in.take_sized());
      const std::size_t held = held_.size();
      scratch->write(name, get_bytes(in, false));
      held_.resize(held);
    }
  }
  return static_cast<const char*>(keep(bytes_at(path.c_str(), path.size() + 1)));
}

void ServerEnd::hold(std::shared_ptr<const void> thing, bool kept) {
  if (kept) return objects_.keep(*subject_, std::move(thing));
  held_.push_back(std::move(thing));
}

// The client reads a long run before it goes on, so the blob may point at the library's memory.
void ServerEnd::put_bytes(Buffer& out, Bytes bytes) {
  const bool is_short = bytes.size() <= kMaxInline;
  out.put(is_short ? Carried::kDirectly : Carried::kInBlob);
  if (is_short) return out.put_sized(bytes);
  Blob blob{.bytes = {const_cast<std::byte*>(bytes.data()), bytes.size()}};
  if (plan().result.form != Form::kKept && !subject_->facade) {
    blob.owned.append(bytes);  // they are in room that ends with this call
    blob.bytes = {blob.owned.data(), bytes.size()};
  }
  out.put(objects_.add_blob(std::move(blob), 0)->id);
  out.put<std::uint64_t>(bytes.size());
}

Bytes ServerEnd::get_bytes(Reader& in, bool kept) {
  if (in.get<Carried>() == Carried::kInBlob) {
    const auto blob = objects_.take_blob(in.get<HandleId>());
    hold(blob, kept);
    return blob->bytes;
  }
  const Bytes bytes = in.take_sized();
  if (kept) return bytes_at(keep(bytes), bytes.size());
  return bytes_at(std::memcpy(allocate(bytes.size()), bytes.data(), bytes.size()), bytes.size());
}

void ServerEnd::put_field(Buffer& out, Bytes data) { out.put_sized(data); }

// The program sends a little more to keep the alignment, or less if its memory ends.
const void* ServerEnd::get_field(Reader& in, const char* name, std::size_t /*size*/) {
  const auto address = in.get<Word>();
  return place_field(name, address, in.take_sized());
}

std::size_t ServerEnd::count_by(const Count& count) {
  const Class* type = subject_->type;
  void* object = subject_->address;
  std::string_view method = count.method;
  if (count.by == Count::kBindings) {
    object = call_by_name<void*>(*type, object, "getEngine").value_or(nullptr);
    type = library_.interface().table().find_class("ICudaEngine");
    method = "getNbIOTensors";
  }
  if (object == nullptr || type == nullptr) return 0;
  const Word first = plan().parameters.empty() ? 0 : frame().get<Word>(plan().parameters[0].place);
  std::int64_t number = call_by_name<std::int64_t>(*type, object, method, {first}).value_or(0);
  if (const auto small = call_by_name<std::int32_t>(*type, object, method, {first}))
    number = *small;
  if (const auto dims = call_by_name<Dims>(*type, object, method, {first})) {
    number = volume_of(*dims);
  }
  return std::max<std::int64_t>(number, 0);
}

// A stream reader may be asked to read into device memory.
void ServerEnd::fill(void* room, Bytes bytes) {
  const Driver& driver = request_->driver();
  const std::vector<Value>& all = plan().parameters;
  unsigned type = 0;
  if (all.back().element != Element::kStream ||
      driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address_of(room)) !=
          CUDA_SUCCESS ||
      type != CU_MEMORYTYPE_DEVICE) {
    return Marshal::fill(room, bytes);
  }
  auto* stream = frame().get<CUstream>(all.back().place);
  CUresult result =
      driver.cuMemcpyHtoDAsync_v2(address_of(room), bytes.data(), bytes.size(), stream);
  if (result == CUDA_SUCCESS) result = driver.cuStreamSynchronize(stream);
  if (result != CUDA_SUCCESS) throw Refusal(text("a copy failed with ", error_name(result)));
}

void ServerEnd::put_text(Buffer& out, const char* string) {
  const std::string changed = Scratch::as_client_knows(string != nullptr ? string : "");
  Marshal::put_text(out, changed.empty() ? string : changed.c_str());
}

}  // namespace rgpu::worker
