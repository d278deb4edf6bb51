// The server's log: lines on stderr, from rgpud and from its workers.
#pragma once

#include <cstdio>
#include <string>

#include "proto/base/text.hpp"

namespace rgpu::log {

// `level` is info, warning or off.
void start(const std::string& name, const std::string& level, std::FILE* file = stderr);

// That of the file.
int descriptor();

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
