// The folder of --state, format 1. Messages are those of state.proto.
//
//   format        "rgpu state 1"
//   identity      the pool's secret; tokens are needed once it is there
//   tokens/ID     a Token
//   revoked/ID    empty
//   server        a Server
//   leases/ID     a Lease
//   audit.log     see audit.hpp
//   run/          a running server's lock, and its socket for the administrator's commands
#pragma once

#include <filesystem>

#include "generated/state.pb.h"
#include "proto/base/fd.hpp"
#include "proto/trust/secrets.hpp"

namespace rgpu::state {

// Throws std::runtime_error or std::invalid_argument, with the remedy.
class Folder {
 public:
  enum class IfAbsent { kMake, kFail };

  Folder(const std::filesystem::path& path, IfAbsent if_absent);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path admin_socket() const { return path_ / "run/admin.sock"; }

  // The entries of tokens/, revoked/ or leases/, by name.
  std::vector<std::filesystem::path> entries(const char* part) const;

  // For a server: keeps others out, and reads its record.
  void occupy();

  stored::Server& record() { return record_; }
  void save_record() const;
  Secret salt() const { return value_in<Secret>(record_.salt()); }

  // Differs in a copy of the folder, and after each boot.
  std::uint64_t place() const { return place_; }

 private:
  std::filesystem::path path_;
  Fd lock_;
  stored::Server record_;
  std::uint64_t place_ = 0;
};

void read_record(const std::filesystem::path& path, google::protobuf::MessageLite& record);

}  // namespace rgpu::state
