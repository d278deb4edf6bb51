#include "proto/link/verbs/device.hpp"

#include <sys/resource.h>

#include <cerrno>

#include "proto/base/fd.hpp"
#include "proto/base/text.hpp"

namespace rgpu::verbs {
namespace {

constexpr std::string_view kRaiseLimit =
    "Raise it with `ulimit -l unlimited`, or start the container with --ulimit memlock=-1";

std::string limit_text() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur == RLIM_INFINITY
             ? "the memory that can be locked"
             : text("the locked-memory limit of ", limit.rlim_cur >> 10, " KiB");
}

}  // namespace

OutOfLockedMemory::OutOfLockedMemory()
    : LinkError(text(limit_text(), " is too low for RDMA. ", kRaiseLimit)) {}

// With a limit of 0 the kernel says EPERM.
void throw_verbs_error(std::string_view action, int error) {
  if (error == ENOMEM || error == EPERM) throw OutOfLockedMemory();
  throw LinkError(text("the RDMA device cannot ", action, ": ", errno_text(error),
                       ". See the kernel's log, or use --transport tcp"));
}

void move_out_of_the_way(int& descriptor) { descriptor = Fd::out_of_the_way(descriptor).release(); }

Context open_context(ibv_device* device) {
  Context context(Library::get().open_device(device));
  if (!context) {
    const int error = errno;
    throw LinkError(text("cannot open the RDMA device ", device->name, ": ", errno_text(error),
                         ". Give this user access to /dev/infiniband/", device->dev_name,
                         ", or start the container with --device /dev/infiniband"));
  }
  return context;
}

Device::Device(const std::string& name, const Options& options) : name_(name), warn_(options.warn) {
  for (const DeviceList list; ibv_device * device : list.devices()) {
    if (name == device->name) context_ = open_context(device);
  }
  if (!context_) throw LinkError(text("the RDMA device ", name, " has gone"));
  move_out_of_the_way(context_->cmd_fd);
  move_out_of_the_way(context_->async_fd);
  if (const int error = Library::get().query_device(context(), &limits_)) {
    throw_verbs_error("tell its limits", error);
  }
  domain_.reset(Library::get().alloc_pd(context()));
  if (!domain_) throw_verbs_error("make a protection domain", errno);
}

bool Device::is_still(const std::string& name) const {
  ibv_device_attr unused{};
  return name == name_ && Library::get().query_device(context(), &unused) == 0;
}

// PVRDMA's driver takes no more than 1 GiB, whatever its device reports.
std::uint64_t Device::largest_region() const {
  return page_floor(std::clamp<std::uint64_t>(limits_.max_mr_size, kPageBytes, 1 << 30));
}

std::unique_ptr<Registration> Device::try_register(Bytes memory, int access) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  const std::uint64_t first = page_floor(address);
  ibv_mr* region = Library::get().reg_mr(domain(), reinterpret_cast<void*>(first),
                                         page_ceiling(address + memory.size()) - first, access);
  return region != nullptr ? std::make_unique<Registration>(shared_from_this(), region) : nullptr;
}

std::unique_ptr<Registration> Device::try_register_dma_buf(int file, Bytes memory) {
  const auto function = Library::get().reg_dmabuf_mr;
  errno = EOPNOTSUPP;
  ibv_mr* region = function == nullptr ? nullptr
                                       : function(domain(), 0, memory.size(),
                                                  reinterpret_cast<std::uintptr_t>(memory.data()),
                                                  file, IBV_ACCESS_LOCAL_WRITE);
  return region != nullptr ? std::make_unique<Registration>(shared_from_this(), region) : nullptr;
}

Buffers Device::make_buffers(std::size_t size) {
  Buffers buffers{Mapping::anonymous(page_ceiling(size)), nullptr};
  if (!buffers.memory) throw std::bad_alloc();
  buffers.memory.advise(MADV_DONTFORK);
  buffers.registration = try_register(buffers.memory.bytes(), IBV_ACCESS_LOCAL_WRITE);
  if (!buffers.registration) throw_verbs_error("register memory", errno);
  return buffers;
}

void Device::warn_of_limit(std::string_view consequence) {
  if (!warn_ || warned_.exchange(true)) return;
  warn_(text(limit_text(), " is low for RDMA, so ", consequence, ". ", kRaiseLimit));
}

void Device::abandon() {
  for (int* descriptor : {&context_->cmd_fd, &context_->async_fd}) {
    if (*descriptor >= 0) close(std::exchange(*descriptor, -1));
  }
}

}  // namespace rgpu::verbs
