// Hands open files, or a few bytes, to other processes of the same user on this machine. A ticket
// is plain bytes, so it can travel by any road, a client included; it names no path and no
// descriptor number.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "proto/base/fd.hpp"

namespace rgpu {

struct FileTicket {
  using Key = std::array<std::uint64_t, 2>;

  bool operator==(const FileTicket&) const = default;

  Key process{};  // names an abstract socket, so anyone can learn it
  Key secret{};
};

// From now on this process deals only with those that have set the same secret. That keeps tenants
// apart where they share a user. It must come before any thread uses a ticket.
void set_exchange_group(const FileTicket::Key& secret);

// While it lasts, whoever shows its ticket gets the file. Throws std::runtime_error.
// `bytes` goes with it, for a file whose size does not tell how much memory it holds.
class FileOffer {
 public:
  explicit FileOffer(Fd file, std::uint64_t bytes = 0);
  explicit FileOffer(std::span<const std::byte> contents) : FileOffer(Fd(), contents) {}
  FileOffer(const FileOffer&) = delete;
  ~FileOffer();

  const FileTicket& ticket() const { return ticket_; }

 private:
  FileOffer(Fd file, std::span<const std::byte> contents);

  FileTicket ticket_;
};

bool is_own(const FileTicket& ticket);

// Empty if the ticket is not one, or its offer or its process has ended.
Fd fetch_file(const FileTicket& ticket, std::uint64_t* bytes = nullptr);

// The same for an offer of just so many bytes. False if there is none.
bool fetch_bytes(const FileTicket& ticket, std::span<std::byte> contents);

}  // namespace rgpu
