#include "client/cli/capture.hpp"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "proto/base/process.hpp"
#include "proto/base/settings.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

std::string content_of(const Fd& file) {
  std::string bytes(std::clamp<off_t>(lseek(file.get(), 0, SEEK_END), 0, 16 << 20), '\0');
  bytes.resize(std::max<ssize_t>(pread(file.get(), bytes.data(), bytes.size(), 0), 0));
  return bytes;
}

}  // namespace

std::string Captured::complaint() const {
  std::string_view line;
  for (const std::string_view next : split(errors, '\n')) {
    // Docker ends with a pointer to its help.
    if (!trimmed(next).empty() && next.find(" --help'") == next.npos) line = next;
  }
  if (line.starts_with("rgpu: ")) line.remove_prefix(6);
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGALRM) return "it did not end in time";
  return line.empty() ? "it " + describe_exit(wait_status) : std::string(line);
}

Captured capture(std::vector<std::string> command, unsigned seconds,
                 const std::function<void()>& before_exec) {
  std::signal(SIGCHLD, SIG_DFL);
  const Fd output(memfd_create("stdout", MFD_CLOEXEC));
  const Fd errors(memfd_create("stderr", MFD_CLOEXEC));
  const pid_t child =
      start_helper({std::move(command), {-1, output.get(), errors.get()}, SIGTERM, [&] {
                      alarm(seconds);
                      if (before_exec) before_exec();
                    }});
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {status, content_of(output), content_of(errors)};
}

std::string find_on_path(const std::string& name) {
  std::error_code absent;
  if (name.find('/') != name.npos) return std::filesystem::exists(name, absent) ? name : "";
  for (const std::string_view folder : split(setting("PATH"), ':')) {
    std::string path = text(folder.empty() ? "." : folder, "/", name);
    if (std::filesystem::is_regular_file(path, absent) && access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return {};
}

}  // namespace rgpu::cli
