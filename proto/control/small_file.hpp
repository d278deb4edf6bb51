// Files that are read and written whole.
#pragma once

#include <filesystem>
#include <string>

namespace rgpu::control {

// It may be a pipe. Throws std::invalid_argument.
std::string read_small_file(const std::string& path);

// The same, for one that a person has saved: without a byte-order mark, in UTF-8, with plain spaces
// and line ends.
std::string read_text_file(const std::string& path);

enum class Writing {
  kFast,     // outlasts this process
  kDurable,  // outlasts a loss of power too
  kOnce,     // the same, and a file that is there already stays
};

// Readers see the old content or the new. Only its owner may read it; for root that is the owner of
// the folder. Throws std::runtime_error.
void write_small_file(const std::filesystem::path& path, std::string_view content, Writing writing);

// Lets a server that is not root use what root has made in its folder.
void give_to_folders_owner(const std::filesystem::path& path);

}  // namespace rgpu::control
