// What the client knows of code that the driver has loaded.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/call/handle_table.hpp"
#include "proto/wire/codec.hpp"
#include "client/call/objects/jit_options.hpp"

namespace rgpu::shim {

struct Module : client::Object {
  static constexpr Kind kKind = Kind::kModule;

  std::unordered_map<std::string, Name> functions;
  bool is_enumerated = false;
};

struct Function : client::Object {
  static constexpr Kind kKind = Kind::kFunction;

  bool is_described = false;  // the next three are known
  std::string symbol;
  rgpuFunctionFacts facts{};
  std::vector<rgpuParameter> parameters;
  std::map<int, int> settings;  // the last accepted value of each attribute

  // For each shape that the server has accepted, the most shared memory that it came with.
  using Shape = std::array<unsigned, 8>;
  std::map<Shape, unsigned> accepted;
  std::map<std::string, unsigned, std::less<>> attribute_lists;  // numbered for those shapes
  std::uint64_t accepted_epoch = 0;
  std::uint64_t clearings = 0;
};

struct Library : client::Object {
  static constexpr Kind kKind = Kind::kLibrary;

  std::string ptx_version;
};

struct Kernel : client::Object {
  static constexpr Kind kKind = Kind::kKernel;

  Name function_in(Name wanted) const {
    for (const auto& [home, function] : functions) {
      if (home == wanted) return function;
    }
    return 0;
  }

  std::string symbol;                            // once it has been asked for
  std::vector<std::pair<Name, Name>> functions;  // by context
};

struct LinkState : client::Object {
  static constexpr Kind kKind = Kind::kLinkState;

  JitOptions options;
  std::vector<Buffer> images;
};

}  // namespace rgpu::shim
