// `rgpud libraries …`. Each reports on stdout, and throws std::runtime_error.
#pragma once

#include <filesystem>
#include <string>

namespace rgpu::libraries {

void add(const std::filesystem::path& path);
void add_table(const std::filesystem::path& path);
void list(bool as_json);

// On stderr.
void warn(const std::string& message);

}  // namespace rgpu::libraries
