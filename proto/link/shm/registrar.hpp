// Makes a region of pinned memory by placing it in the file that both ends have.
#pragma once

#include "proto/base/fd.hpp"
#include "proto/link/registrar.hpp"

namespace rgpu::shm {

class Registrar final : public rgpu::Registrar {
 public:
  Registrar(Fd file, std::uint64_t file_size);

  // The program's own memory cannot be moved into the file, so it gets no region.
  std::shared_ptr<Region> register_region(std::span<std::byte> memory, Owner owner) override;
  std::size_t shortest_span() const override { return 0; }
  bool worker_maps() const override { return true; }
  bool fork_copies_regions() const override { return false; }
  void abandon() override;

 private:
  struct File;
  class Placed;

  std::shared_ptr<File> file_;
};

}  // namespace rgpu::shm
