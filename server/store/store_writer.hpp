// Changes the store. Everything is written aside and synced first, and then renamed into place, so
// a reader sees only whole files and a failure changes nothing.
#pragma once

#include <map>

#include "proto/base/fd.hpp"
#include "server/store/source.hpp"

namespace rgpu::libraries {

// A release's libraries for one version of CUDA.
struct Build {
  const Family* family = nullptr;
  Version version{};
  int cuda = 0;                                   // 0 if that is not known
  std::map<std::string, const Library*> members;  // by their stems
};

// Its functions throw std::runtime_error.
class StoreWriter {
 public:
  // Makes the store if need be, and waits for any other writer.
  explicit StoreWriter(fs::path store);
  StoreWriter(const StoreWriter&) = delete;
  ~StoreWriter();

  // Where it would go, after those that are staged.
  fs::path folder_of(const Build& build) const;
  bool has_release(const fs::path& folder, const Family& family) const;
  void stage(const Build& build);

  // Migrates a store of format 1 first. A new build appears at once. In one that is there, files
  // are replaced one by one, and all else stays.
  void publish();

 private:
  struct Staged {
    fs::path from;
    fs::path to;
    const Build* build;
  };

  void migrate() const;
  void publish(const Staged& staged) const;
  void write_line(const fs::path& path, const std::string& line) const;
  void write_file(const fs::path& path, const std::function<void(const Sink&)>& read) const;
  void check(const std::error_code& error) const;
  void require(bool condition) const;

  fs::path store_;
  fs::path incoming_;
  Fd lock_;
  std::vector<Staged> staged_;
};

}  // namespace rgpu::libraries
