#include "shim/tensorrt/fields.hpp"

#include "client/memory/readable.hpp"
#include "proto/api/tensorrt/wire.hpp"

namespace rgpu::shim::tensorrt {
namespace {

// These bytes may lie outside any allocation, which a sanitizer's memcpy would report.
[[gnu::no_sanitize("address", "thread")]] std::size_t copy_readable(trt::Word address,
                                                                    std::span<std::byte> room) {
  const auto* source = reinterpret_cast<const std::byte*>(address);
  std::size_t done = 0;
  while (done < room.size() && client::is_readable({source + done, 1})) {
    const std::size_t end = std::min(room.size(), page_ceiling(address + done + 1) - address);
    for (; done < end; ++done) room[done] = static_cast<const volatile std::byte*>(source)[done];
  }
  return done;
}

}  // namespace

// The worker's copy ends at a page's end, so its size decides its alignment, which must be that of
// the original.
void SentFields::put(Buffer& out, Bytes declared) {
  const auto address = reinterpret_cast<trt::Word>(declared.data());
  if (copies_.contains(declared.data())) {
    out.put(trt::Word{0});
    return out.put_sized(declared);
  }
  const std::size_t alignment = std::min<std::size_t>(address & -address, 16);
  Buffer copy;
  const std::span room = copy.extend((declared.size() + alignment - 1) / alignment * alignment);
  const Bytes readable = room.first(copy_readable(address, room));
  sizes_[address] = std::max(sizes_[address], readable.size());
  out.put(address);
  out.put_sized(readable);
}

const void* SentFields::keep(Bytes data) {
  return *copies_.insert(kept_.emplace(as_text(data)).first->data()).first;
}

void SentFields::read(const trt::Plan& plan, trt::Frame& frame) const {
  const auto argument = [&](int index) {
    return frame.get<trt::Word>(plan.parameters[index].place);
  };
  const auto field = sizes_.find(argument(0));
  const std::size_t offset = argument(1);
  const std::span room(reinterpret_cast<std::byte*>(argument(2)), argument(3));
  const std::size_t reach = field != sizes_.end() ? field->second + trt::kFieldReach : 0;
  const bool is_near = offset < reach && room.size() <= reach - offset;
  frame.integer_results[0] = is_near ? copy_readable(argument(0) + offset, room) : 0;
}

}  // namespace rgpu::shim::tensorrt
