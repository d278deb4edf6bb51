// The server's log: lines on stderr, from rgpud and from its workers.
#pragma once

#include <string>

#include "proto/text.hpp"

namespace rgpu::log {

// `level` is info, warning or off.
void start(const std::string& name, const std::string& level);

void write_info(const std::string& line);
void write_warning(const std::string& line);

template <class... Parts>
void info(const Parts&... parts) {
  write_info(text(parts...));
}

template <class... Parts>
void warn(const Parts&... parts) {
  write_warning(text(parts...));
}

}  // namespace rgpu::log
