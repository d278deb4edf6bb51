#include "client/memory/spare/spare_memory.hpp"

#include "client/call/objects/memory.hpp"
#include "generated/graphs/shim_calls.hpp"
#include "generated/memory/shim_calls.hpp"

namespace rgpu::client {
namespace {

struct FreedBlocks : Part {
  struct Place {
    std::size_t size;
    HandleId pool;
    HandleId stream;
    HandleId context;
    auto operator<=>(const Place&) const = default;
  };
  using Blocks = std::multimap<Place, CUdeviceptr>;

  Blocks blocks;  // the largest last
  std::uint64_t bytes = 0;
  std::uint64_t most_bytes = 0;
};

struct CreatedAhead : Part {
  std::vector<CUmemGenericAllocationHandle> handles;
  std::size_t size = 0;
  rgpuMemoryProperties properties{};
  std::uint64_t serial = 0;  // after the last creation
  std::size_t batch = 1;     // that it asked for
};

bool may_keep_spare(const Call& call) {
  const Session& session = call.session();
  return call.shortcuts().allow(Shortcut::kPool) && call.shortcuts().allow(Shortcut::kFree) &&
         !call.is_lost() && session.captures.empty() && !session.shares_memory &&
         !session.tells_blocks_apart && call.context() != nullptr && !HostWork::in_function();
}

// Empty for a stream that another thread could not free the block in.
std::optional<FreedBlocks::Place> place_of(const Call& call, HandleId pool, std::size_t size,
                                           CUstream stream) {
  const StreamView view = call.stream(stream);
  if (!view || view.context->id != call.context_id() || stream == CU_STREAM_PER_THREAD ||
      !may_keep_spare(call))
    return std::nullopt;
  return FreedBlocks::Place{size, pool, id_of(stream), call.context_id()};
}

std::pair<FreedBlocks::Place, CUdeviceptr> take_out(Call& call, FreedBlocks& freed,
                                                    FreedBlocks::Blocks::iterator block) {
  const auto entry = freed.blocks.extract(block);
  freed.bytes -= entry.key().size;
  if (auto* pool = call.session().find<Pool>(entry.key().pool)) pool->spare -= entry.key().size;
  return {entry.key(), entry.mapped()};
}

void free_block(Call& call, FreedBlocks& freed, FreedBlocks::Blocks::iterator block) {
  const auto [place, address] = take_out(call, freed, block);
  const HandleId caller = call.context_id();
  call.act_in(place.context);
  remote::cuMemFreeAsync(call, address, as_handle<CUstream>(place.stream));
  call.act_in(caller);
}

// Libraries allocate in the worker, where nothing is given back first. So most memory stays free.
std::uint64_t limit_of(Call& call, FreedBlocks& freed) {
  constexpr std::size_t kPartOfDevice = 16;
  std::size_t total = 0;
  if (freed.most_bytes == 0 &&
      remote::cuDeviceTotalMem_v2(call, &total, call.context()->device) == CUDA_SUCCESS)
    freed.most_bytes = total / kPartOfDevice;
  return freed.most_bytes;
}

}  // namespace

void give_back_all_spare_memory(Call& call) {
  if (HostWork::in_function()) return;
  Session& session = call.session();
  session.has_spare_memory = false;
  if (const HandleId exec = std::exchange(session.spare_exec, 0))
    remote::cuGraphExecDestroy(call, as_handle<CUgraphExec>(exec));
  auto& freed = session.parts.get<FreedBlocks>();
  while (!freed.blocks.empty()) free_block(call, freed, freed.blocks.begin());
  for (const auto handle : std::exchange(session.parts.get<CreatedAhead>().handles, {})) {
    remote::cuMemRelease(call, handle);
    session.handles.erase(handle);
  }
}

void give_back_at_wait(Call& call) {
  Session& session = call.session();
  if (!session.has_spare_memory) return;
  const auto would_release = [&](const auto& block) RGPU_LOCKED {
    const auto* pool = session.find<Pool>(block.first.pool);
    return pool == nullptr || pool->used + pool->spare > pool->release_threshold;
  };
  if (!session.parts.get<CreatedAhead>().handles.empty() ||
      std::ranges::any_of(session.parts.get<FreedBlocks>().blocks, would_release)) {
    give_back_all_spare_memory(call);
  }
}

bool keep_freed_block(Call& call, const Range& block, CUstream stream) {
  if (block.pool == 0 || !may_keep_spare(call)) return false;
  auto& freed = call.session().parts.get<FreedBlocks>();
  const std::uint64_t limit = limit_of(call, freed);
  const auto place = place_of(call, block.pool, block.size, stream);
  auto* pool = call.session().find<Pool>(block.pool);
  if (!place || pool == nullptr) return false;
  freed.blocks.emplace(*place, block.base);
  freed.bytes += block.size;
  pool->spare += block.size;
  call.session().has_spare_memory = true;
  while (freed.bytes > limit) free_block(call, freed, std::prev(freed.blocks.end()));
  return true;
}

CUdeviceptr take_freed_block(Call& call, HandleId pool, std::size_t size, CUstream stream) {
  const auto place = place_of(call, pool, size, stream);
  if (!place) return 0;
  auto& freed = call.session().parts.get<FreedBlocks>();
  const auto found = freed.blocks.find(*place);
  return found != freed.blocks.end() ? take_out(call, freed, found).second : 0;
}

void count_as_allocated(Call& call, const Range& block, bool is_new) {
  auto* pool = call.session().find<Pool>(block.pool);
  if (pool == nullptr) return;
  pool->most_used = std::max(pool->most_used, pool->used += block.size);
  if (is_new && pool->spare != 0) pool->has_grown_beside_spare = true;
}

void count_as_freed(Call& call, const Range& block) {
  if (auto* pool = call.session().find<Pool>(block.pool)) pool->used -= block.size;
}

CUresult create_allocation(Call& call, CUmemGenericAllocationHandle* handle, std::size_t size,
                           const rgpuMemoryProperties& properties) {
  constexpr std::size_t kGrowth = 8;
  constexpr std::size_t kLargestBatch = 512;
  constexpr std::size_t kMostBytesAhead = std::size_t{2} << 30;
  Session& session = call.session();
  auto& ahead = session.parts.get<CreatedAhead>();
  const bool is_in_row =
      handle != nullptr && size != 0 && may_keep_spare(call) && size == ahead.size &&
      as_text(bytes_of(properties)) == as_text(bytes_of(ahead.properties)) &&
      properties.location.id == call.context()->device && ahead.serial == session.client.serial();
  if (is_in_row && !ahead.handles.empty()) {
    *handle = ahead.handles.back();
    ahead.handles.pop_back();
    return CUDA_SUCCESS;
  }
  const std::size_t batch =
      is_in_row ? std::min({ahead.batch * kGrowth, kLargestBatch, 1 + kMostBytesAhead / size}) : 1;
  std::vector<CUmemGenericAllocationHandle> made(batch);
  if (const CUresult result =
          batch == 1 ? remote::rgpuCreateAllocation(call, handle, size, properties, 0)
                     : remote::rgpuCreateAllocations(call, made.data(), batch, size, properties))
    return result;
  if (batch != 1) *handle = std::exchange(made.front(), 0);
  std::erase(made, 0);
  // Another thread may have made some of another kind meanwhile.
  if (!ahead.handles.empty()) give_back_all_spare_memory(call);
  session.has_spare_memory = session.has_spare_memory || !made.empty();
  ahead.handles.insert(ahead.handles.end(), made.begin(), made.end());
  ahead.size = ahead.handles.size() == made.size() ? size : 0;
  ahead.properties = properties;
  ahead.serial = session.client.serial();
  ahead.batch = batch;
  return CUDA_SUCCESS;
}

}  // namespace rgpu::client
