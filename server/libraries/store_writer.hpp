// Changes the store. Everything is written aside and synced first, and then renamed into place, so
// a reader sees only whole files and a failure changes nothing.
#pragma once

#include "proto/fd.hpp"
#include "server/libraries/source.hpp"

namespace rgpu::libraries {

// Its functions throw std::runtime_error.
class StoreWriter {
 public:
  // Makes the store if need be, and waits for any other writer.
  explicit StoreWriter(fs::path store);
  StoreWriter(const StoreWriter&) = delete;
  ~StoreWriter();

  fs::path folder_of(const Family& family, const Version& version) const;
  void stage(const Library& library);

  // A new release appears at once. In one that is there, files are replaced one by one, and all
  // else stays.
  void publish();

 private:
  void write_file(const fs::path& path, const std::function<void(const Sink&)>& read) const;
  void check(const std::error_code& error) const;
  void require(bool condition) const;

  fs::path store_;
  fs::path incoming_;
  Fd lock_;
};

}  // namespace rgpu::libraries
