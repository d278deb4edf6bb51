// Managed memory. Host and devices share its pages, so nothing migrates: the hints are checked,
// kept for each page, and reported back.
#include <algorithm>
#include <bitset>
#include <cstring>
#include <span>

#include "proto/base/mapping.hpp"
#include "server/simulator/device/call.hpp"
#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/memory/notifications.hpp"
#include "server/simulator/device/memory/places.hpp"

namespace rgpu::cpu {

struct Hints {
  struct Run {
    bool read_mostly = false;
    CUmemLocation preferred{};
    CUmemLocation prefetched{};
    std::bitset<kMaxDevices + 1> accessed_by;  // by ordinal plus one, as the host is -1
  };

  // Each entry holds from its address up to the next one.
  std::map<std::uint64_t, Run> runs{{0, {}}};
};

}  // namespace rgpu::cpu

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

using Runs = std::vector<Hints::Run*>;

std::shared_ptr<Region> managed_region(Call& call, CUdeviceptr address, std::size_t size) {
  auto region = call.driver.memory.allocation_at(address);
  require(region && region->is_managed() && region->holds(address, size));
  return region;
}

// The hints of the pages that a range touches.
Runs runs_of(Call& call, CUdeviceptr address, std::size_t size) {
  require(size != 0);
  auto& hints = managed_region(call, address, size)->hints;
  if (!hints) hints = std::make_shared<Hints>();
  auto cut = [&all = hints->runs](std::uint64_t place) {
    return all.emplace(place, std::prev(all.upper_bound(place))->second).first;
  };
  Runs runs;
  const auto end = cut(page_ceiling(address + size));
  for (auto run = cut(page_floor(address)); run != end; ++run) runs.push_back(&run->second);
  return runs;
}

// The host counts as one NUMA node.
CUmemLocation checked(Call& call, CUmemLocation location) {
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
      call.primary_context(location.id);
      return location;
    case CU_MEM_LOCATION_TYPE_HOST:
      return {location.type, CU_DEVICE_CPU};
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      require(location.id == 0);
      return location;
    case CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT:
      return {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
}

CUmemLocation location_of(CUdevice device) {
  return {device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE,
          device};
}

CUdevice device_of(CUmemLocation location) {
  if (location.type == CU_MEM_LOCATION_TYPE_INVALID) return CU_DEVICE_INVALID;
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

CUmemLocation common_location(const Runs& runs, CUmemLocation Hints::Run::*member) {
  const CUmemLocation first = runs.front()->*member;
  const bool agree = std::all_of(runs.begin(), runs.end(), [&](const Hints::Run* run) {
    return (run->*member).type == first.type && (run->*member).id == first.id;
  });
  return agree && first.type != CU_MEM_LOCATION_TYPE_INVALID
             ? first
             : CUmemLocation{CU_MEM_LOCATION_TYPE_INVALID, CU_DEVICE_INVALID};
}

// NVIDIA's driver lists the host after the devices.
void list_users(const Runs& runs, std::span<int> devices) {
  auto users = runs.front()->accessed_by;
  for (const Hints::Run* run : runs) users &= run->accessed_by;
  std::fill(devices.begin(), devices.end(), CU_DEVICE_INVALID);
  auto next = devices.begin();
  for (int device = 0; device < kMaxDevices && next != devices.end(); ++device) {
    if (users[device + 1]) *next++ = device;
  }
  if (users[0] && next != devices.end()) *next = CU_DEVICE_CPU;
}

int range_attribute(const Runs& runs, CUmem_range_attribute attribute) {
  switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY:
      return std::all_of(runs.begin(), runs.end(), [](auto* run) { return run->read_mostly; });
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION:
      return device_of(common_location(runs, &Hints::Run::preferred));
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE:
      return common_location(runs, &Hints::Run::preferred).type;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID:
      return common_location(runs, &Hints::Run::preferred).id;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION:
      return device_of(common_location(runs, &Hints::Run::prefetched));
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE:
      return common_location(runs, &Hints::Run::prefetched).type;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID:
      return common_location(runs, &Hints::Run::prefetched).id;
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
}

struct Batch {
  const CUdeviceptr* addresses;
  const std::size_t* sizes;
  std::size_t count;
  unsigned long long flags;
};

struct Destinations {
  const CUmemLocation* locations;
  const std::size_t* first_ranges;
  std::size_t count;
};

std::vector<CUmemLocation> destination_of_each(Call& call, const Destinations& to,
                                               std::size_t ranges) {
  require(to.locations != nullptr && to.first_ranges != nullptr && to.count != 0 &&
          to.count <= ranges && to.first_ranges[0] == 0);
  std::vector<CUmemLocation> each;
  for (std::size_t i = 0; i < to.count; ++i) {
    const std::size_t end = i + 1 < to.count ? to.first_ranges[i + 1] : ranges;
    require(end > each.size() && end <= ranges);
    each.resize(end, checked(call, to.locations[i]));
  }
  return each;
}

// Without destinations this is a discard, after which any contents are right: they stay.
CUresult enqueue(const Batch& batch, const Destinations* to, CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    require(batch.addresses != nullptr && batch.sizes != nullptr && batch.count != 0 &&
            batch.flags == 0);
    for (std::size_t i = 0; i < batch.count; ++i) runs_of(call, batch.addresses[i], batch.sizes[i]);
    const auto each =
        to != nullptr ? destination_of_each(call, *to, batch.count) : std::vector<CUmemLocation>();
    call.submit(stream, {});
    for (std::size_t i = 0; i < each.size(); ++i) {
      for (Hints::Run* run : runs_of(call, batch.addresses[i], batch.sizes[i])) {
        run->prefetched = each[i];
      }
    }
  });
}

}  // namespace

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned flags) {
  return api([&](Call& call) {
    const auto context = call.context();
    require_safe_from_captures(call);
    require(address != nullptr && size != 0 &&
            (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    *address = call.driver.memory.allocate(context, Region::kManaged, size)->address;
    notify_if_over_budget(call, context->device);
  });
}

CUresult cuMemAdvise_v2(CUdeviceptr address, std::size_t size, CUmem_advise advice,
                        CUmemLocation location) {
  return api([&](Call& call) {
    for (Hints::Run* run : runs_of(call, address, size)) {
      switch (advice) {
        case CU_MEM_ADVISE_SET_READ_MOSTLY:
        case CU_MEM_ADVISE_UNSET_READ_MOSTLY:
          run->read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
          break;
        case CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
          run->preferred = checked(call, location);
          break;
        case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION:
          run->preferred = {};
          break;
        case CU_MEM_ADVISE_SET_ACCESSED_BY:
        case CU_MEM_ADVISE_UNSET_ACCESSED_BY:
          require(!is_unknown_device(call, location));
          require(checked(call, location).type != CU_MEM_LOCATION_TYPE_HOST_NUMA);
          run->accessed_by[checked(call, location).id + 1] =
              advice == CU_MEM_ADVISE_SET_ACCESSED_BY;
          break;
        default:
          throw Failure{CUDA_ERROR_INVALID_VALUE};
      }
    }
  });
}

CUresult cuMemAdvise(CUdeviceptr address, std::size_t size, CUmem_advise advice, CUdevice device) {
  return cuMemAdvise_v2(address, size, advice, location_of(device));
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, std::size_t size, CUmemLocation location,
                               unsigned flags, CUstream stream) {
  const std::size_t first = 0;
  const Destinations to{&location, &first, 1};
  return enqueue({&address, &size, 1, flags}, &to, stream);
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, std::size_t size, CUdevice device,
                            CUstream stream) {
  return cuMemPrefetchAsync_v2(address, size, location_of(device), 0, stream);
}

CUresult cuMemPrefetchBatchAsync(CUdeviceptr* addresses, std::size_t* sizes, std::size_t count,
                                 CUmemLocation* locations, std::size_t* first_ranges,
                                 std::size_t location_count, unsigned long long flags,
                                 CUstream stream) {
  const Destinations to{locations, first_ranges, location_count};
  return enqueue({addresses, sizes, count, flags}, &to, stream);
}

CUresult cuMemDiscardBatchAsync(CUdeviceptr* addresses, std::size_t* sizes, std::size_t count,
                                unsigned long long flags, CUstream stream) {
  return enqueue({addresses, sizes, count, flags}, nullptr, stream);
}

CUresult cuMemDiscardAndPrefetchBatchAsync(CUdeviceptr* addresses, std::size_t* sizes,
                                           std::size_t count, CUmemLocation* locations,
                                           std::size_t* first_ranges, std::size_t location_count,
                                           unsigned long long flags, CUstream stream) {
  return cuMemPrefetchBatchAsync(addresses, sizes, count, locations, first_ranges, location_count,
                                 flags, stream);
}

CUresult cuMemRangeGetAttributes(void** data, std::size_t* sizes, CUmem_range_attribute* attributes,
                                 std::size_t count, CUdeviceptr address, std::size_t size) {
  return api([&](Call& call) {
    require(data != nullptr && sizes != nullptr && attributes != nullptr && count != 0);
    const Runs runs = runs_of(call, address, size);
    for (std::size_t i = 0; i < count; ++i) {
      require(data[i] != nullptr && sizes[i] != 0 && sizes[i] % sizeof(int) == 0);
      const std::span values(static_cast<int*>(data[i]), sizes[i] / sizeof(int));
      if (attributes[i] == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY) {
        list_users(runs, values);
      } else {
        require(values.size() == 1);
        values[0] = range_attribute(runs, attributes[i]);
      }
    }
  });
}

CUresult cuMemRangeGetAttribute(void* data, std::size_t data_size, CUmem_range_attribute attribute,
                                CUdeviceptr address, std::size_t size) {
  return cuMemRangeGetAttributes(&data, &data_size, &attribute, 1, address, size);
}

// With concurrent managed access, an attachment restricts nobody.
CUresult cuStreamAttachMemAsync(CUstream handle, CUdeviceptr address, std::size_t size,
                                unsigned flags) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    const auto region = managed_region(call, address, size);
    require(region->address == address && (size == 0 || size == region->size));
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST ||
            (flags == CU_MEM_ATTACH_SINGLE && stream != stream->context->legacy_stream));
    call.submit(stream, {});
  });
}
