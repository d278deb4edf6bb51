#include "proto/link/shm/registrar.hpp"

#include <sys/syscall.h>

#include <mutex>

#include "proto/link/shm/layout.hpp"

namespace rgpu::shm {
namespace {

bool map_over(std::span<std::byte> memory, int flags, int file, std::uint64_t offset) {
  return mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE, flags | MAP_FIXED, file,
              static_cast<off_t>(offset)) != MAP_FAILED;
}

}  // namespace

// The file is sparse, and no offset is used twice: a stale span never names other memory.
struct Registrar::File {
  Fd descriptor;
  std::uint64_t size = 0;
  std::mutex mutex;
  std::uint64_t next = kFirstRegion;
};

class Registrar::Placed final : public Region {
 public:
  Placed(std::shared_ptr<File> file, std::uint64_t offset, Bytes memory)
      : file_(std::move(file)), offset_(offset), memory_(memory) {}
  Placed(const Placed&) = delete;

  ~Placed() override {
    // The C library's wrapper is a cancellation point.
    syscall(SYS_fallocate, file_->descriptor.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            offset_, page_ceiling(memory_.size()));
  }

  RegionSpan span(Bytes part) const override {
    return {offset_ + (part.data() - memory_.data()), part.size()};
  }

 private:
  std::shared_ptr<File> file_;
  std::uint64_t offset_;
  Bytes memory_;
};

Registrar::Registrar(Fd file, std::uint64_t file_size) : file_(std::make_shared<File>()) {
  file_->descriptor = std::move(file);
  file_->size = file_size;
}

std::shared_ptr<Region> Registrar::register_region(std::span<std::byte> memory, Owner owner) {
  constexpr std::uint64_t kHugePage = 2 << 20;
  const std::lock_guard lock(file_->mutex);
  const std::uint64_t offset = (file_->next + kHugePage - 1) / kHugePage * kHugePage;
  if (owner != Owner::kRgpu || offset + memory.size() > file_->size) return nullptr;
  if (!map_over(memory, MAP_SHARED, file_->descriptor.get(), offset)) {
    // The attempt may have unmapped what was there.
    if (!map_over(memory, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) throw std::bad_alloc();
    return nullptr;
  }
  madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
  file_->next = offset + memory.size();
  return std::make_shared<Placed>(file_, offset, memory);
}

void Registrar::abandon() { file_->descriptor = Fd(); }

}  // namespace rgpu::shm
