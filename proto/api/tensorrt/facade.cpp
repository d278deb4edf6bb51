#include "proto/api/tensorrt/facade.hpp"

#include "proto/base/text.hpp"

namespace rgpu::trt {
namespace {

constexpr std::size_t kSpareSlots = 32;

}  // namespace

// As in TensorRT, an object's own class is a private one below the declared one. The Python
// bindings would otherwise give a layer another type than they do locally.
Vtables::Vtables(const Table& table) {
  using Derived = abi::__si_class_type_info;
  for (const Class& type : table.classes()) {
    Entry& entry = entries_.emplace_back();
    const char* name = type.mangled.c_str();
    if (type.base == nullptr) {
      entry.declared = std::make_unique<abi::__class_type_info>(name);
    } else {
      entry.declared = std::make_unique<Derived>(name, entries_[type.base->number].declared.get());
    }
    entry.own_name = text("N4rgpu", type.name.size(), type.name, "E");
    entry.own = std::make_unique<Derived>(entry.own_name.c_str(), entry.declared.get());
    entry.words = {nullptr, entry.own.get()};
    for (const Method* method : type.slots) entry.words.push_back(thunk(method->number));
    entry.words.resize(entry.words.size() + kSpareSlots, thunk(kNoMethod));
  }
}

Facade::Facade(Vtables& vtables, const Class& type)
    : own_words_(type.size / sizeof(Word)), words_(own_words_ + type.parts.size()) {
  words_[0] = vtables.of(type);
  void** place = words_.data() + own_words_;
  for (const Class::Part& part : type.parts) {
    *place = vtables.of(*part.type);
    words_[part.offset / sizeof(Word)] = place++;
  }
}

std::vector<void*> Facade::receivers() {
  std::vector<void*> all{address()};
  for (std::size_t index = own_words_; index < words_.size(); ++index) {
    all.push_back(&words_[index]);
  }
  return all;
}

}  // namespace rgpu::trt
