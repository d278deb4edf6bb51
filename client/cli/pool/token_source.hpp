// Where the user's token comes from, and how it is kept out of a command's environment.
#pragma once

#include <optional>
#include <string>

#include "proto/base/fd.hpp"
#include "proto/trust/token.hpp"

namespace rgpu::cli {

class TokenSource {
 public:
  // The file if one is named; or else RGPU_TOKEN if it is set, even to nothing; or else the file in
  // RGPU_TOKEN_FILE. No file is read yet.
  explicit TokenSource(const std::optional<std::string>& file);

  bool exists() const { return file_ || !words_.value_or("").empty(); }

  // Loads the TLS module if there is one. Throws std::invalid_argument.
  std::optional<Token> token() const;

  // The absolute path of its file. Empty unless other processes can read that too, as they could
  // not a pipe.
  std::string lasting_file() const;

  // Takes RGPU_TOKEN out of this process's environment, and has RGPU_TOKEN_FILE name a file with
  // this token. That may be one in memory, which lasts while the result is open.
  Fd hide() const;

 private:
  const std::string& words() const;

  std::optional<std::string> file_;
  bool is_inherited_ = false;                 // the file is another process's
  mutable std::optional<std::string> words_;  // a pipe can be read only once
};

std::string tls_module_path();

}  // namespace rgpu::cli
