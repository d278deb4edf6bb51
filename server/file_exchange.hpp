// Hands open files to other processes of the same user on this machine. A ticket is plain bytes, so
// it can travel by any road, a client included; it names no path and no descriptor number.
#pragma once

#include <array>
#include <cstdint>

#include "proto/fd.hpp"

namespace rgpu {

struct FileTicket {
  using Key = std::array<std::uint64_t, 2>;

  bool operator==(const FileTicket&) const = default;

  Key process{};  // names an abstract socket, so anyone can learn it
  Key secret{};
};

// While it lasts, whoever shows its ticket gets the file. Throws std::runtime_error.
// `bytes` goes with it, for a file whose size does not tell how much memory it holds.
class FileOffer {
 public:
  explicit FileOffer(Fd file, std::uint64_t bytes = 0);
  FileOffer(const FileOffer&) = delete;
  ~FileOffer();

  const FileTicket& ticket() const { return ticket_; }

 private:
  FileTicket ticket_;
};

bool is_own(const FileTicket& ticket);

// Empty if the ticket is not one, or its offer or its process has ended.
Fd fetch_file(const FileTicket& ticket, std::uint64_t* bytes = nullptr);

}  // namespace rgpu
