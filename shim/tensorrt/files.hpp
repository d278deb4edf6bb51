// The program's files that a parser on the server needs.
#pragma once

#include <set>
#include <string>

#include "proto/wire/codec.hpp"

namespace rgpu::shim::tensorrt {

// A file's contents, read only as they are used.
class File {
 public:
  explicit File(const std::string& path);
  File(const File&) = delete;
  ~File();

  bool is_open() const { return is_open_; }
  Bytes bytes() const { return bytes_; }

 private:
  bool is_open_ = false;
  Bytes bytes_;
};

// The files that hold an ONNX model's external weights, as it names them. Whatever is wrong with
// the model is left for the parser to say.
std::set<std::string> external_files(Bytes model);

}  // namespace rgpu::shim::tensorrt
