#include "server/state/revoked_ids.hpp"

#include "proto/api/release.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/text.hpp"
#include "proto/control/small_file.hpp"
#include "proto/trust/token.hpp"

namespace rgpu::state {

namespace fs = std::filesystem;

std::optional<std::uint64_t> id_in(std::string_view name) {
  const std::string bytes = from_hex(name).value_or("");
  if (bytes.size() != sizeof(std::uint64_t)) return std::nullopt;
  return value_in<std::uint64_t>(bytes);
}

TokenIds ids_in(const fs::path& folder) {
  TokenIds ids;
  for (const std::string& name : names_in(folder)) {
    if (const auto id = id_in(name)) ids.insert(*id);
  }
  return ids;
}

// A folder that cannot be searched must not let a revoked token in.
bool RevokedIds::contains(std::uint64_t id) const {
  return ids_.contains(id) || access((folder_ / token_name(id)).c_str(), F_OK) == 0 ||
         errno == EACCES;
}

// A folder's time is coarse, so a recent one may stay the same through a further change.
const TokenIds& RevokedIds::all() {
  std::error_code absent;
  const fs::file_time_type changed = fs::last_write_time(folder_, absent);
  if (listed_ == changed) return ids_;
  const bool is_recent = changed > fs::file_time_type::clock::now() - std::chrono::seconds(2);
  listed_ = is_recent ? std::nullopt : std::optional(changed);
  ids_.merge(ids_in(folder_));
  return ids_;
}

// The files are empty, so one sync of the folder does for all.
void RevokedIds::add(const TokenIds& ids) {
  bool has_written = false;
  ids_.insert(ids.begin(), ids.end());
  for (const std::uint64_t id : ids) {
    const fs::path path = folder_ / token_name(id);
    if (access(path.c_str(), F_OK) == 0) continue;
    if (!Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600))) {
      throw std::runtime_error(text("cannot write in ", folder_.string(), ": ", errno_text(errno),
                                    ". Check the disk, and who may write there"));
    }
    control::give_to_folders_owner(path);
    has_written = true;
  }
  if (has_written) fsync(Fd(open(folder_.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

}  // namespace rgpu::state
