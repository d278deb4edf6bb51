// The content cache, format 1, which the workers of any number of servers may share:
//
//   v1/TENANT/DIGEST        the content alone; its time of change is that of its last use
//   v1/TENANT/DIGEST.part   being written, by the worker that holds its lock
//   v1/TENANT/DIGEST.kernels1   a line for each kernel of that image that has been used; only a
//                               hint, which goes with the entry and has a version of its own
//
// Nothing is synced to disk, because every entry is checked when it is read. No failure here is the
// client's: it is logged, and the bytes travel.
#pragma once

#include <filesystem>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/base/sha256.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::worker {

class ContentCache {
 public:
  // With the server's settings.
  ContentCache();

  std::size_t capacity() const { return capacity_; }

  // Whether `room` now has the content.
  bool load(const Digest& digest, std::span<std::byte> room) const;
  void keep(const Digest& digest, Bytes content) const;

  // The latest first. A name may come twice, or be damaged.
  std::vector<std::string> used_kernels(const Digest& digest) const;
  void add_used_kernel(const Digest& digest, std::string_view name) const;

 private:
  std::filesystem::path path_of(const Digest& digest) const;
  Fd claim(const std::filesystem::path& entry, std::size_t size) const;
  bool make_room(std::size_t size) const;

  std::filesystem::path name_;  // for the log
  std::filesystem::path folder_;
  std::size_t capacity_;
};

}  // namespace rgpu::worker
