// `rgpud libraries …`. Each reports on stdout, and throws std::runtime_error.
#pragma once

#include <filesystem>

namespace rgpu::libraries {

void add(const std::filesystem::path& path);
void add_table(const std::filesystem::path& path);
void list(bool as_json);

}  // namespace rgpu::libraries
