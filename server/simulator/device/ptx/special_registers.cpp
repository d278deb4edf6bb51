#include "proto/base/text.hpp"
#include "server/simulator/device/limits.hpp"
#include "server/simulator/device/ptx/block.hpp"
#include "server/simulator/device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

using Reader = std::uint64_t (*)(const Thread& thread, int axis);

template <Reader kRead>
void read(Thread& thread, const Instruction& instruction) {
  thread.set(instruction.operands[0], kRead(thread, instruction.mode));
}

#define RGPU_READS(expression)                                                             \
  read<+[]([[maybe_unused]] const Thread& t, [[maybe_unused]] int axis) -> std::uint64_t { \
    return (expression);                                                                   \
  }>

struct Special {
  std::string_view name;
  bool has_axes;
  Handler handler;
};

// The device runs everything on its first multiprocessor, and its clock ticks once a nanosecond.
constexpr Special kSpecials[] = {
    {"%tid", true, RGPU_READS(t.position[axis])},
    {"%ntid", true, RGPU_READS(t.block->launch().block[axis])},
    {"%ctaid", true, RGPU_READS(t.block->position()[axis])},
    {"%nctaid", true, RGPU_READS(t.block->launch().grid[axis])},
    {"%laneid", false, RGPU_READS(t.lane())},
    {"%warpid", false, RGPU_READS(t.index / kWarpSize)},
    {"%nwarpid", false, RGPU_READS(48)},
    {"%smid", false, RGPU_READS(0)},
    {"%nsmid", false, RGPU_READS(kProcessors)},
    {"%envreg0", false, RGPU_READS(0)},
    {"%envreg1", false, RGPU_READS(t.block->grid().workspace().address >> 32)},
    {"%envreg2", false, RGPU_READS(t.block->grid().workspace().address & 0xFFFF'FFFF)},
    {"%lanemask_eq", false, RGPU_READS(1U << t.lane())},
    {"%lanemask_lt", false, RGPU_READS((1U << t.lane()) - 1)},
    {"%lanemask_le", false, RGPU_READS((2U << t.lane()) - 1)},
    {"%lanemask_gt", false, RGPU_READS(~((2U << t.lane()) - 1))},
    {"%lanemask_ge", false, RGPU_READS(~((1U << t.lane()) - 1))},
    {"%dynamic_smem_size", false, RGPU_READS(t.block->launch().dynamic_shared_bytes)},
    {"%total_smem_size", false,
     RGPU_READS(t.block->launch().kernel->dynamic_shared_offset +
                t.block->launch().dynamic_shared_bytes)},
    {"%clock", false, RGPU_READS(global_time() & 0xFFFF'FFFF)},
    {"%clock_hi", false, RGPU_READS(global_time() >> 32)},
    {"%clock64", false, RGPU_READS(global_time())},
    {"%globaltimer", false, RGPU_READS(global_time())},
    {"%globaltimer_lo", false, RGPU_READS(global_time() & 0xFFFF'FFFF)},
    {"%globaltimer_hi", false, RGPU_READS(global_time() >> 32)},
};

constexpr std::string_view kUnsupportedPrefixes[] = {"%aggr_smem", "%cluster", "%current_graph",
                                                     "%envreg",    "%gridid",  "%is_explicit",
                                                     "%ncluster",  "%pm",      "%reserved_smem"};

}  // namespace

std::optional<Operand> read_special_register(Builder& builder, std::string_view name) {
  const bool has_axis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  const std::string_view stem = name.substr(0, name.size() - (has_axis ? 2 : 0));
  for (const Special& special : kSpecials) {
    if (special.name != stem || special.has_axes != has_axis) continue;
    const Operand value = builder.temporary();
    builder.emit(special.handler, {value}, has_axis ? name.back() - 'x' : 0);
    return value;
  }
  for (const std::string_view prefix : kUnsupportedPrefixes) {
    if (name.starts_with(prefix)) throw Unsupported{text("the special register ", name)};
  }
  return std::nullopt;
}

}  // namespace rgpu::cpu::ptx
