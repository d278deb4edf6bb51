#include "server/state/audit.hpp"

#include <nlohmann/json.hpp>

#include "proto/base/fd.hpp"
#include "proto/base/redaction.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/control/small_file.hpp"
#include "server/common/log.hpp"

namespace rgpu::state {
namespace {

Fd open_log(const std::filesystem::path& path) {
  constexpr int kFlags = O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC;
  if (Fd file{open(path.c_str(), kFlags)}) return file;
  Fd file(open(path.c_str(), kFlags | O_CREAT, 0600));
  if (file) control::give_to_folders_owner(path);
  return file;
}

}  // namespace

Audit::Audit(std::filesystem::path path) : path_(std::move(path)) {
  if (path_.empty() || open_log(path_)) return;
  throw std::runtime_error(text("cannot write the audit log ", path_.string(), ": ",
                                errno_text(errno),
                                ". Give --audit-log a file that this user may write to"));
}

void Audit::note(const char* event, const Fields& fields) {
  if (path_.empty()) return;
  control::Json entry{{"version", 1},
                      {"time", control::time_text(control::seconds_since_1970())},
                      {"event", event}};
  for (const auto& [name, value] : fields) {
    if (!value.empty()) entry[name] = without_tokens(value);
  }
  const std::string line = control::json_text(entry);
  const Fd file = open_log(path_);
  const bool failed = !file || write(file.get(), line.data(), line.size()) != std::ssize(line);
  if (!std::exchange(has_failed_, failed) && failed) {
    log::warn("cannot write the audit log ", path_.string(), ": ", errno_text(errno),
              ". Make room there");
  }
}

}  // namespace rgpu::state
