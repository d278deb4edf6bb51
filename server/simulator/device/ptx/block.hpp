// One block of a launch: its threads' turns, its barriers, and the memory that they can address.
#pragma once

#include "server/simulator/device/ptx/launch.hpp"
#include "server/simulator/device/ptx/thread.hpp"

namespace rgpu::cpu::ptx {

enum class Space : std::uint8_t { kGeneric, kGlobal, kShared, kLocal };

// What the blocks of a running kernel share.
class Grid {
 public:
  explicit Grid(const Launch& launch) : launch(launch) {}
  Grid(const Grid&) = delete;
  ~Grid() { flush(); }

  void print(std::string_view words);
  // Where cooperative groups count arrivals; empty unless the launch is cooperative.
  Storage workspace();

  const Launch& launch;
  // Launches by the kernel. They run once it has ended, which it cannot tell from a delay.
  std::map<std::uint64_t, Launch> prepared;  // by their parameter buffers
  std::vector<Launch> children;
  std::vector<Launch> tails;

 private:
  void flush();

  std::string output_;
  std::array<std::uint32_t, 2> workspace_{sizeof workspace_, 0};  // driver_abi.h's grid_workspace
};

class Block {
 public:
  explicit Block(Grid& grid);

  void start(Dim3 position);
  // Gives each thread a turn. Returns false once all have exited or are at the grid's barrier.
  bool run_round();
  // Returns false if no thread was waiting.
  bool pass_grid_barrier();

  Grid& grid() const { return grid_; }

  const Launch& launch() const { return launch_; }
  const Dim3& position() const { return position_; }
  std::uint64_t shared_address(std::size_t variable) const {
    return kSharedWindow + shared_offsets_[variable];
  }

  // `size` is a power of two, and also the alignment that the address must have.
  std::byte* locate(Thread& thread, Space space, std::uint64_t address, std::size_t size,
                    bool writes = false) {
    if (space == Space::kShared) address = kSharedWindow | static_cast<std::uint32_t>(address);
    if (space == Space::kLocal) address = kLocalWindow | static_cast<std::uint32_t>(address);
    if ((address & (size - 1)) != 0) bad_access(CUDA_ERROR_MISALIGNED_ADDRESS, address, size);
    if (space != Space::kGlobal && address >= kSharedWindow) {
      return locate_in_window(thread, address, size);
    }
    for (const Storage& memory : recent_) {
      const std::uint64_t offset = address - memory.address;
      if (offset < memory.size && size <= memory.size - offset && !(writes && memory.is_read_only))
        return memory.bytes + offset;
    }
    return locate_global(address, size, writes);
  }

  // Counts a thread in at a barrier that `expected` threads complete; 0 means all that are alive.
  // Those who wait get the number of arrivals and of true votes in the halves of `offered`.
  void arrive(std::uint32_t barrier, std::uint32_t expected, bool vote);

 private:
  struct Barrier {
    std::uint32_t expected = 0;
    std::uint32_t arrived = 0;
    std::uint32_t votes = 0;
  };

  std::byte* locate_in_window(Thread& thread, std::uint64_t address, std::size_t size);
  std::byte* locate_global(std::uint64_t address, std::size_t size, bool writes);
  [[noreturn]] static void bad_access(CUresult code, std::uint64_t address, std::size_t size);

  void take_turn(Thread& thread);
  void release_if_complete(std::uint32_t barrier);
  void try_meeting(Thread& thread);
  bool prepare_round();

  Grid& grid_;
  const Launch& launch_;
  Dim3 position_{};
  std::vector<Thread> threads_;
  std::uint32_t alive_ = 0;
  std::array<Barrier, 16> barriers_;

  std::vector<std::byte> parameters_;
  std::vector<std::byte> shared_;
  std::vector<std::uint32_t> shared_offsets_;

  // `owners_` keeps the bytes of `recent_` valid even if another thread frees them.
  std::array<Storage, 8> recent_;
  std::array<std::shared_ptr<const Storage>, 8> owners_;
  std::size_t misses_ = 0;
};

}  // namespace rgpu::cpu::ptx
