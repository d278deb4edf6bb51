// Device memory that is registered with the RDMA card, so that regions need no staging. It is
// registered in windows, when first copied, and stays so until it is freed.
#pragma once

#include <map>
#include <mutex>

#include "proto/link/verbs/queue_pair.hpp"
#include "proto/wire/handle_kind.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker {

class GpuDirect {
 public:
  // Small beside the smallest BAR1, which bounds what can be registered: 256 MB on a T4.
  static constexpr std::uint64_t kWindowBytes = 32 << 20;

  GpuDirect(verbs::Device& card, const verbs::Path& path) : card_(card), path_(path) {}

  // Finds, once, a means that moves a pattern both ways between the card and the current context's
  // device, and logs the choice. That waits for the context, so it must be a new one.
  void choose_means();

  // For good, and for every device.
  void give_up(std::string_view cause);

  struct Window {
    CUdeviceptr end = 0;
    std::unique_ptr<verbs::Registration> registration;
    bool needs_flush = false;  // before a kernel may read what the card has written
  };

  // The window that holds this address, or null if the copy must be staged. The context must be
  // current.
  std::shared_ptr<const Window> window_at(const Driver& driver, HandleId context,
                                          CUdeviceptr address);

  // Before the memory is freed, and after the context has gone.
  void forget_allocation(CUdeviceptr base);
  void forget(HandleId context);

 private:
  enum class Means { kNone, kDmaBuf, kPeermem };

  struct Gpu {
    Means means = Means::kNone;
    bool needs_flush = false;
    bool told_full = false;
  };

  struct Allocation {
    HandleId context = 0;
    std::uint64_t id = 0;  // the driver's, which is never used again
    std::map<CUdeviceptr, std::shared_ptr<const Window>> windows;  // null where there was no room
  };

  Gpu survey(const Driver& driver, CUdevice device);
  std::string try_means(const Driver& driver, const Gpu& gpu);
  std::unique_ptr<verbs::Registration> register_range(const Driver& driver, Means means,
                                                      CUdeviceptr start, CUdeviceptr end,
                                                      std::string& why_not);

  verbs::Device& card_;
  const verbs::Path path_;
  std::mutex mutex_;
  bool has_given_up_ = false;
  std::map<CUdevice, Gpu> gpus_;
  std::map<CUdeviceptr, Allocation> allocations_;
};

}  // namespace rgpu::worker
