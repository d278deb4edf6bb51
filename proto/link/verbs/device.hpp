// An open device with one protection domain, which one connection has to itself, and its memory
// registrations. Failures throw LinkError.
#pragma once

#include <atomic>
#include <memory>

#include "proto/base/mapping.hpp"
#include "proto/link/stream.hpp"
#include "proto/link/verbs/library.hpp"
#include "proto/link/verbs/ports/options.hpp"
#include "proto/wire/codec.hpp"

namespace rgpu::verbs {

template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* object) const {
    (Library::get().*kDestroy)(object);
  }
};

template <class T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroy<kDestroy>>;

using Context = Owned<ibv_context, &Library::close_device>;

class DeviceList {
 public:
  DeviceList() : list_(Library::get().get_device_list(&count_)) {}
  std::span<ibv_device*> devices() const { return {list_.get(), list_ ? count_ : 0U}; }

 private:
  int count_ = 0;
  Owned<ibv_device*, &Library::free_device_list> list_;
};

Context open_context(ibv_device* device);

// Something could not be made for want of locked memory. Something smaller might be.
class OutOfLockedMemory : public LinkError {
 public:
  OutOfLockedMemory();
};

// For a verb that has failed with this errno.
[[noreturn]] void throw_verbs_error(std::string_view action, int error);

// Moves a descriptor that libibverbs keeps in a struct, as Fd::out_of_the_way does.
void move_out_of_the_way(int& descriptor);

class Device;

class Registration {
 public:
  Registration(std::shared_ptr<Device> device, ibv_mr* region)
      : device_(std::move(device)), region_(region) {}

  std::uint32_t local_key() const { return region_->lkey; }
  std::uint32_t remote_key() const { return region_->rkey; }

  ibv_sge entry(Bytes part) const {
    return {reinterpret_cast<std::uintptr_t>(part.data()), static_cast<std::uint32_t>(part.size()),
            local_key()};
  }

 private:
  std::shared_ptr<Device> device_;
  Owned<ibv_mr, &Library::dereg_mr> region_;
};

// Memory of the link's own, to which the peer has no access.
struct Buffers {
  Mapping memory;
  std::unique_ptr<Registration> registration;

  ibv_sge entry(std::size_t offset, std::size_t size) const {
    return registration->entry(memory.bytes().subspan(offset, size));
  }
};

class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(const std::string& name, const Options& options);

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }

  // Whether this is the device of that name, and has not been removed since it was opened.
  bool is_still(const std::string& name) const;

  // The most that one registration may hold: a whole number of pages.
  std::uint64_t largest_region() const;

  // Whole pages are registered. Null, with errno set, on failure.
  std::unique_ptr<Registration> try_register(Bytes memory, int access);
  std::unique_ptr<Registration> try_register_dma_buf(int file, Bytes memory);

  Buffers make_buffers(std::size_t size);

  // Says, once, that the locked-memory limit has this consequence.
  void warn_of_limit(std::string_view consequence);

  // In a forked child. Closes descriptors, and destroys nothing.
  void abandon();

 private:
  std::string name_;
  Context context_;
  Owned<ibv_pd, &Library::dealloc_pd> domain_;
  ibv_device_attr limits_{};
  std::function<void(const std::string&)> warn_;
  std::atomic<bool> warned_ = false;
};

}  // namespace rgpu::verbs
