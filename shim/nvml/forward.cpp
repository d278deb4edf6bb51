#include "shim/nvml/forward.hpp"

#include <cstdio>

#include "proto/base/say.hpp"

namespace rgpu::nvml {
namespace {

using monitor::Parameter;

std::uint32_t versioned_size(const Parameter& parameter, const void* data) {
  const std::uint32_t size = size_in(*static_cast<const std::uint32_t*>(data));
  require(size >= sizeof size && size <= parameter.size, kArgumentVersionMismatch);
  return size;
}

void put(Buffer& question, const Session& session, const Parameter& parameter, Argument argument) {
  if (parameter.kind == Parameter::kIn) return question.put(argument.number);
  if (parameter.kind == Parameter::kDevice) return question.put(session.index_of(argument.pointer));
  require(argument.pointer != nullptr);
  if (parameter.kind == Parameter::kVersioned) {
    question.put_sized(bytes_at(argument.pointer, versioned_size(parameter, argument.pointer)));
  }
}

void take(Reader& outputs, const Parameter& parameter, const Argument* argument) {
  if (parameter.kind == Parameter::kText) {
    give_text(as_text(outputs.take_sized()), static_cast<char*>(argument[0].pointer),
              argument[1].number);
  } else if (parameter.kind == Parameter::kOut || parameter.kind == Parameter::kVersioned) {
    const std::uint32_t size = parameter.kind == Parameter::kOut
                                   ? parameter.size
                                   : versioned_size(parameter, argument->pointer);
    std::memcpy(argument->pointer, outputs.take(size).data(), size);
  }
}

template <class Visit>
void visit_all(const monitor::Query& query, const Argument* argument, Visit visit) {
  for (const Parameter& parameter : query.parameters) {
    if (parameter.kind == Parameter::kNone) break;
    visit(parameter, argument);
    argument += parameter.kind == Parameter::kText ? 2 : 1;
  }
}

}  // namespace

void forward(Session& session, const monitor::Query& query, std::span<const Argument> arguments) {
  Buffer question;
  question.put(query.number);
  visit_all(query, arguments.data(), [&](const Parameter& parameter, const Argument* argument) {
    put(question, session, parameter, *argument);
  });
  Reader outputs = session.ask(question);
  visit_all(query, arguments.data(), [&](const Parameter& parameter, const Argument* argument) {
    take(outputs, parameter, argument);
  });
}

Result refuse(const char* name, const char* reason) noexcept {
  std::array<char, 256> line{};
  std::snprintf(line.data(), line.size(), "%s is not supported: %s", name, reason);
  say_once(line.data());
  return kNotSupported;
}

void give_text(std::string_view words, char* buffer, unsigned capacity) {
  require(words.size() < capacity, kInsufficientSize);
  buffer[words.copy(buffer, words.size())] = '\0';
}

}  // namespace rgpu::nvml
