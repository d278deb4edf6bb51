// The file of --stats.
#pragma once

#include "client/counters.hpp"
#include "client/transport.hpp"
#include "proto/fd.hpp"

namespace rgpu::cli {

class StatsFile {
 public:
  // Opens the file now, so that a bad path is found before the command has run.
  explicit StatsFile(std::string path);

  // Where the command's processes find the counters. A path, as programs close descriptors.
  std::string counters_path() const;

  // `chosen` is reported if no process has connected.
  void write(client::Transport chosen) const;

  // Whether it stands for a descriptor, as /dev/stdout does.
  static bool is_stream(const std::string& path);

 private:
  std::string path_;
  Fd file_;
  Fd memory_;
  const client::Counters* counters_ = nullptr;
};

}  // namespace rgpu::cli
