// Device memory that is registered with the RDMA card, so that loans need no staging. It is
// registered in windows, when first copied, and stays so until it is freed.
#pragma once

#include <map>
#include <mutex>

#include "proto/handle_kind.hpp"
#include "proto/link/verbs/device.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker {

class GpuDirect {
 public:
  // Small beside the smallest BAR1, which bounds what can be registered: 256 MB on a T4.
  static constexpr std::uint64_t kWindowBytes = 32 << 20;

  explicit GpuDirect(verbs::Device& card) : card_(card) {}

  struct Window {
    CUdeviceptr end = 0;
    std::unique_ptr<verbs::Registration> registration;
    bool needs_flush = false;  // before a kernel may read what the card has written
  };

  // The window that holds this address, or null if the copy must be staged. The context must be
  // current. Its first use here chooses the means, and logs the choice.
  std::shared_ptr<const Window> window_at(const Driver& driver, Name context, CUdeviceptr address);

  // Before the memory is freed, and after the context has gone.
  void forget_allocation(CUdeviceptr base);
  void forget(Name context);

 private:
  // The means that are left to try. Each has, in its place, the reason why it is not.
  struct Means {
    std::string no_dma_buf;
    std::string no_peermem;
    bool needs_flush = false;
    bool proved = false;
    bool told_full = false;

    bool none() const { return !no_dma_buf.empty() && !no_peermem.empty(); }
  };

  struct Allocation {
    Name context = 0;
    std::uint64_t id = 0;  // the driver's, which is never used again
    std::map<CUdeviceptr, std::shared_ptr<const Window>> windows;  // null where there was no room
  };

  static Means survey(const Driver& driver);
  std::unique_ptr<verbs::Registration> register_window(const Driver& driver, Means& means,
                                                       Bytes pages);
  std::unique_ptr<verbs::Registration> by_dma_buf(const Driver& driver, Bytes pages,
                                                  std::string& why_not);

  verbs::Device& card_;
  std::mutex mutex_;
  std::map<Name, Means> means_;
  std::map<CUdeviceptr, Allocation> allocations_;
};

}  // namespace rgpu::worker
