// Reads a zip file. Debian's minizip misreads the 64-bit fields that wheels over 2 GiB have.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::libraries {

using Sink = std::function<void(Bytes)>;

// Its functions throw std::runtime_error.
class Wheel {
 public:
  struct Entry {
    std::filesystem::path name;  // as the file has it, so it may lead anywhere
    std::uint64_t size = 0;
    std::uint64_t packed_size = 0;
    std::uint64_t offset = 0;
    std::uint32_t crc = 0;
    std::uint16_t method = 0;
    bool is_link = false;
  };

  explicit Wheel(std::filesystem::path path);

  const std::vector<Entry>& entries() const { return entries_; }

  // Damage may show only after the sink has had everything.
  void read(const Entry& entry, const Sink& sink) const;

 private:
  Buffer read_at(std::uint64_t offset, std::uint64_t size) const;
  Buffer read_directory() const;
  void require(bool condition) const;

  std::filesystem::path path_;
  Fd file_;
  std::uint64_t size_;
  std::vector<Entry> entries_;
};

}  // namespace rgpu::libraries
