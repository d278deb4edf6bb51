// What the client knows of arrays.
#pragma once

#include <optional>

#include "client/call/handle_table.hpp"

namespace rgpu::client {

struct Array : Object {
  static constexpr Kind kKind = Kind::kArray;

  std::optional<CUDA_ARRAY3D_DESCRIPTOR> descriptor;  // a level's or a plane's must be asked for
};

}  // namespace rgpu::client
