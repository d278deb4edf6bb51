// The state folder's revoked/, and whatever could not be written there. An id never leaves it.
#pragma once

#include <filesystem>
#include <optional>
#include <set>

namespace rgpu::state {

using TokenIds = std::set<std::uint64_t>;

std::optional<std::uint64_t> id_in(std::string_view name);

// The names in the folder that are ids.
TokenIds ids_in(const std::filesystem::path& folder);

class RevokedIds {
 public:
  explicit RevokedIds(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // These two also find what another process has just written.
  bool contains(std::uint64_t id) const;
  const TokenIds& all();

  // Throws std::runtime_error if they will not outlast this object.
  void add(const TokenIds& ids);

 private:
  std::filesystem::path folder_;
  TokenIds ids_;
  std::optional<std::filesystem::file_time_type> listed_;  // the folder's time of change then
};

}  // namespace rgpu::state
