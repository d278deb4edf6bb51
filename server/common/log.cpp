#include "server/common/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

#include "proto/base/redaction.hpp"

namespace rgpu::log {

namespace {

int own_descriptor = STDERR_FILENO;

}  // namespace

int descriptor() { return own_descriptor; }

void start(const std::string& name, const std::string& level, std::FILE* file) {
  using Sink = spdlog::sinks::stdout_sink_base<spdlog::details::console_mutex>;
  own_descriptor = fileno(file);
  std::signal(SIGPIPE, SIG_IGN);  // a log reader that leaves must not end the server
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(name, std::make_shared<Sink>(file)));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %n %l: %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

void write_info(const std::string& line) { spdlog::log(spdlog::level::info, without_tokens(line)); }

void write_warning(const std::string& line) {
  spdlog::log(spdlog::level::warn, without_tokens(line));
}

}  // namespace rgpu::log
