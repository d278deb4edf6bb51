// The flags that say where files are. They become the variables of server/common/places.hpp.
#pragma once

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"
#include "server/common/places.hpp"
#include "server/store/store.hpp"

namespace rgpu::daemon {

class PlaceFlags {
 public:
  void add_library_flags(CLI::App& app) {
    app.add_option("--library-path", library_path_,
                   "Look for TensorRT in this folder first; may be repeated")
        ->type_name("DIR")
        ->allow_extra_args(false);
    app.add_option("--store", store_, "Where `rgpud libraries add` keeps libraries")
        ->type_name("DIR");
  }

  void add_cache_flags(CLI::App& app) {
    app.add_option("--cache", cache_,
                   "Where engines and modules are cached (default: ~/.cache/rgpu)")
        ->type_name("DIR");
    app.add_option("--cache-size", cache_size_,
                   text("The cache's limit; 0 turns it off (default: ", kDefaultCacheMib, ")"))
        ->type_name("MIB");
  }

  void apply() const {
    std::string folders;
    for (const std::string& folder : library_path_) {
      if (folder.find(':') != folder.npos || !is_folder(folder)) {
        throw std::invalid_argument(
            text("--library-path takes a folder without ':' in its name, not '", folder,
                 "'. Give a wheel to `rgpud libraries add`"));
      }
      folders += text(folders.empty() ? "" : ":", folder);
    }
    if (!cache_size_.empty() && whole_number(cache_size_).value_or(UINT64_MAX) > kMaxCacheMib) {
      throw std::invalid_argument(text("--cache-size takes a number of MiB, not '", cache_size_,
                                       "'. Give 0 to turn the cache off"));
    }
    set(kLibraryPathVariable, folders);
    set(kStoreVariable, store_);
    set(kCacheVariable, cache_);
    set(kCacheSizeVariable, cache_size_);
    libraries::check_store(store_folder());
    if (cache_bytes() != 0 && !cache_.empty()) check_cache();
  }

 private:
  static bool is_folder(const std::string& path) {
    std::error_code error;
    return std::filesystem::is_directory(path, error);
  }

  static void set(const char* variable, const std::string& value) {
    if (!value.empty()) setenv(variable, value.c_str(), 1);
  }

  // A full disk is no mistake of the command line's, and may pass.
  void check_cache() const {
    std::error_code error;
    std::filesystem::create_directories(cache_, error);
    if (!error && access(cache_.c_str(), W_OK | X_OK) != 0)
      error = {errno, std::generic_category()};
    if (!error || error.value() == ENOSPC || error.value() == EDQUOT) return;
    throw std::invalid_argument(text("cannot keep a cache in ", cache_, ": ", error.message(),
                                     ". Give --cache a folder that rgpud may write to"));
  }

  std::vector<std::string> library_path_;
  std::string store_;
  std::string cache_;
  std::string cache_size_;
};

}  // namespace rgpu::daemon
