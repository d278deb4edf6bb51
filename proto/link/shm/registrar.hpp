// Lends pinned memory by placing it in the file that both ends have.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/link/registrar.hpp"

namespace rgpu::shm {

class Lender final : public rgpu::Lender {
 public:
  Lender(Fd file, std::uint64_t file_size);

  // The program's own memory cannot be moved into the file, so it is not lent.
  std::shared_ptr<Region> lend(std::span<std::byte> memory, Owner owner) override;
  std::size_t shortest_loan() const override { return 0; }
  bool worker_maps() const override { return true; }
  bool fork_copies_loans() const override { return false; }
  void abandon() override;

 private:
  struct File;
  class Placed;

  std::shared_ptr<File> file_;
};

}  // namespace rgpu::shm
