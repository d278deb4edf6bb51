#include "client/cli/stats_file.hpp"

#include <sys/mman.h>

#include <bit>
#include <stdexcept>
#include <tuple>

#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::cli {

StatsFile::StatsFile(std::string path)
    : path_(std::move(path)),
      file_(Fd::out_of_the_way(
          open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666))) {
  if (!file_) {
    throw std::runtime_error(text("cannot write ", path_, ": ", errno_text(errno),
                                  ". Give --stats a file in a folder that you may write to"));
  }
  memory_ = Fd::out_of_the_way(memfd_create("rgpu-stats", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory_ || ftruncate(memory_.get(), sizeof(client::Counters)) != 0 ||
      fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0 ||
      (counters_ = client::Counters::map(counters_path())) == nullptr) {
    throw std::runtime_error(text("cannot share counters with the command: ", errno_text(errno),
                                  ". --stats needs /proc to be mounted"));
  }
}

bool StatsFile::is_stream(const std::string& path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/");
}

std::string StatsFile::counters_path() const {
  return text("/proc/", getpid(), "/fd/", memory_.get());
}

// The file's old contents are kept until now. /dev/stdout and its like are added to.
void StatsFile::write(client::Transport chosen) const {
  const std::uint64_t used = counters_->transports & 7;
  const auto slowest =
      used == 0 ? chosen : static_cast<client::Transport>(std::bit_width(used) - 1);
  const std::string json = text(
      R"({"transport": ")", name_of(slowest), R"(", "calls": )", counters_->calls.load(),
      R"(, "round_trips": )", counters_->round_trips.load(), R"(, "bytes_sent": )",
      counters_->bytes_sent.load(), R"(, "bytes_received": )", counters_->bytes_received.load(),
      R"(, "bytes_copied_by_cpu": )", counters_->bytes_copied_by_cpu.load(), "}\n");
  if (!is_stream(path_)) std::ignore = ftruncate(file_.get(), 0);  // fails for a pipe
  if (::write(file_.get(), json.data(), json.size()) != static_cast<ssize_t>(json.size())) {
    say(text("cannot write ", path_, ": ", errno_text(errno),
             ". The figures are: ", json.substr(0, json.size() - 1)));
  }
}

}  // namespace rgpu::cli
