#include "shim/libraries/ahead/guesses.hpp"

namespace rgpu::shim::libraries {
namespace {

const lib::Function* destroyer_of(std::uint8_t type) {
  static const auto destroyers = [] {
    std::array<const lib::Function*, UINT8_MAX + 1> by_type{};
    for (const lib::Function& function : lib::functions()) {
      if (function.count != 1 || function.parameters()[0].role != lib::Role::kEnded) continue;
      by_type.at(function.parameters()[0].type) = &function;
    }
    return by_type;
  }();
  return destroyers.at(type);
}

}  // namespace

Recipe recipe_of(const LibraryObject& descriptor) {
  Recipe recipe;
  for (const Setting& setting : descriptor.settings) {
    if (setting.call.function == nullptr) return {};
    recipe.push_back(setting.call);
  }
  return recipe;
}

Guesses::Replay::Replay(const Guesses& guesses, const RecordedCall& recorded,
                        std::span<const HandleId> handles, std::span<const HandleId> filled)
    : words_(recorded.words), request_{guesses.file_, *recorded.function, words_.data()} {
  const auto parameters = recorded.function->parameters();
  auto next_handle = handles.begin();
  for (std::size_t at = 0; at < parameters.size(); ++at) {
    const lib::Parameter& parameter = parameters[at];
    std::uint64_t& word = words_[at];
    if (parameter.is_handle()) {
      word = *next_handle++;
    } else if (word == 0) {
      continue;
    } else if (parameter.role == lib::Role::kNew) {
      word = address_of(&made_);
    } else if (parameter.role == lib::Role::kIn) {
      word = address_of(&words_[parameters.size()]);
    } else if (parameter.role == lib::Role::kOut) {
      auto& room = results_.emplace_back(word / sizeof word + 1);
      if (at == recorded.filled) std::ranges::copy(filled, room.begin());
      word = address_of(room.data());
    }
  }
  invocation_.emplace(guesses.call_, guesses.state_, request_, key_).decide();
}

Guesses::~Guesses() {
  try {
    for (const HandleId id : made_) {
      const LibraryObject* object = call_.session().find<LibraryObject>(id);
      if (object != nullptr) run({destroyer_of(object->type), {1}}, id);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call meets it too
  }
}

HandleId Guesses::run(const RecordedCall& recorded, HandleId object) {
  try {
    Replay replay(*this, recorded, {&object, 1}, {});
    if (replay.invocation().run() != 0) return 0;
    return object != 0 ? object : replay.made();
  } catch (const Failed&) {
    return 0;
  }
}

HandleId Guesses::make(std::span<const RecordedCall> recipe) {
  HandleId id = run(recipe.front(), 0);
  if (id != 0) made_.push_back(id);
  for (const RecordedCall& setting : recipe.subspan(1)) {
    if (id != 0) id = run(setting, id);
  }
  return id;
}

const Invocation* Guesses::add(const RecordedCall& question, std::span<const HandleId> handles,
                               std::span<const HandleId> filled) {
  try {
    Invocation& invocation = questions_.emplace_back(*this, question, handles, filled).invocation();
    if (invocation.is_new()) {
      new_.push_back(&invocation);
    } else if (invocation.is_known()) {
      invocation.run();
    }
    return &invocation;
  } catch (const Failed&) {
    return nullptr;
  }
}

void Guesses::ask() {
  const std::vector<Invocation*> questions = take_new();
  try {
    if (!questions.empty()) questions.front()->run(std::span(questions).subspan(1));
  } catch (const Failed&) {  // NOLINT(bugprone-empty-catch): the program gets it if it asks
  }
}

}  // namespace rgpu::shim::libraries
