// Chooses among the server's releases of a library, and opens their files.
#pragma once

#include <optional>
#include <stdexcept>

#include "proto/api/libraries/interface.hpp"
#include "server/store/family.hpp"
#include "server/store/releases.hpp"

namespace rgpu::worker::libraries {

// Ends a call with a status of rgpu's choosing, and a line for the user unless that is empty.
struct Refusal : std::runtime_error {
  explicit Refusal(lib::Failure failure, const std::string& line = "")
      : runtime_error(line), why(failure) {}

  lib::Failure why;
};

inline constexpr const char* kRemedy =
    "On the server, run `rgpud libraries add PATH` with that release's wheel or image, or give "
    "rgpud its folder by --library-path";

// Whether a program that was made for `wanted`, whose minor version may be -1, runs on `found`.
bool suits(const Version& found, const Version& wanted);

std::optional<LibraryRelease> choose_release(const std::vector<LibraryRelease>& releases,
                                             const Version& wanted);

// The file need not exist.
std::filesystem::path file_in(const LibraryRelease& release, std::string_view stem);

// Empty unless a library of this soname is loaded.
std::filesystem::path loaded_file(const std::string& soname);

// Libraries find each other by soname, so a process has room for only one release of each family.
// cuDNN, for one, may have brought in a cuBLASLt, and cuBLAS must then be of that release.
std::optional<LibraryRelease> loaded_release(const rgpu::libraries::Family& family, int major);

// Also opens the libraries of other families that it is linked with. Throws Refusal.
void* open_with_needs(const std::filesystem::path& path, const std::string& title);

// A message from what dlerror() has said. It ends with `remedy`, unless the error calls for
// another.
std::string load_failure(const std::string& title, const std::string& error,
                         const char* remedy = kRemedy);

}  // namespace rgpu::worker::libraries
