// A file with the token, for an engine to mount.
#pragma once

#include <filesystem>

#include "proto/base/process.hpp"
#include "proto/trust/token.hpp"

namespace rgpu::cli {

// The image's user may be anyone, so all may read the file, but only this user can enter its
// folder. It is removed with this object, or when this process is killed.
class TokenCopy {
 public:
  // The caller must have one thread. Throws std::runtime_error.
  explicit TokenCopy(const Token& token);
  TokenCopy(const TokenCopy&) = delete;
  ~TokenCopy() { remove(); }

  std::filesystem::path path() const { return folder_ / "token"; }

 private:
  void remove() const;

  std::filesystem::path folder_;
  Pipe replay_;
};

}  // namespace rgpu::cli
