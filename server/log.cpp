#include "server/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>

namespace rgpu::log {

void start(const std::string& name, const std::string& level) {
  std::signal(SIGPIPE, SIG_IGN);  // a log reader that leaves must not end the server
  spdlog::set_default_logger(spdlog::stderr_logger_mt(name));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %n %l: %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

void write_info(const std::string& line) { spdlog::log(spdlog::level::info, line); }

void write_warning(const std::string& line) { spdlog::log(spdlog::level::warn, line); }

}  // namespace rgpu::log
