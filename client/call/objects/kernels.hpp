// What the client knows of code that the driver has loaded.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/call/handle_table.hpp"
#include "client/call/objects/jit_options.hpp"
#include "client/call/precedents.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::client {

struct Module : Object {
  static constexpr Kind kKind = Kind::kModule;

  std::unordered_map<std::string, HandleId> functions;
  bool is_enumerated = false;
};

struct Function : Object {
  static constexpr Kind kKind = Kind::kFunction;

  bool is_described = false;  // the next three are known
  std::string symbol;
  rgpuFunctionFacts facts{};
  std::vector<rgpuParameter> parameters;
  KeyId attributes_scope = 0;  // those in `facts` hold while this is Session::kernel_settings
  bool has_run = false;
  std::map<int, int> settings;  // the last accepted value of each attribute
};

struct Library : Object {
  static constexpr Kind kKind = Kind::kLibrary;

  std::string ptx_version;
  std::unordered_map<std::string, HandleId> kernels;
};

struct Kernel : Object {
  static constexpr Kind kKind = Kind::kKernel;

  HandleId function_in(HandleId wanted) const {
    for (const auto& [home, function] : functions) {
      if (home == wanted) return function;
    }
    return 0;
  }

  bool is_used = false;  // the program has needed one of its functions
  std::string symbol;    // once it has been asked for
  std::vector<std::pair<HandleId, HandleId>> functions;  // by context
};

struct LinkState : Object {
  static constexpr Kind kKind = Kind::kLinkState;

  JitOptions options;
  std::vector<Buffer> images;
};

}  // namespace rgpu::client
