#include "client/cli/run/reports/report_file.hpp"

#include <sys/resource.h>

#include <stdexcept>
#include <tuple>

#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::cli {

ReportFile::ReportFile(const char* flag, std::string path)
    : path_(std::move(path)),
      file_(Fd::out_of_the_way(
          open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666))) {
  if (file_) return;
  throw std::runtime_error(text("cannot write ", path_, ": ", errno_text(errno), ". Give ", flag,
                                " a file in a folder that you may write to"));
}

bool ReportFile::is_stream(const std::string& path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/");
}

void ReportFile::write(std::string_view bytes, std::string_view last_words) {
  if (!std::exchange(is_begun_, true) && !is_stream(path_))
    std::ignore = ftruncate(file_.get(), 0);  // fails for a pipe
  while (file_ && !bytes.empty()) {
    const ssize_t count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else {
      say(text("cannot write ", path_, ": ", errno_text(errno), ". ", last_words));
      file_ = Fd();
    }
  }
}

// Growing a file past `ulimit -f` would raise a signal.
Fd make_shared_file(const char* flag, std::size_t size) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    throw std::runtime_error(text("`ulimit -f` leaves no room for ", flag, ". Raise it"));
  }
  Fd file = Fd::out_of_the_way(memfd_create("rgpu-stats", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, client::kSharedSeals) != 0) {
    throw_cannot_share(flag);
  }
  return file;
}

void throw_cannot_share(const char* flag) {
  throw std::runtime_error(text("cannot share counters with the command: ", errno_text(errno), ". ",
                                flag, " needs /proc to be mounted"));
}

}  // namespace rgpu::cli
