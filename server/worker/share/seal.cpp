#include "server/worker/share/seal.hpp"

#include "server/worker/briefing.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker {
namespace {

// A Feistel network of four rounds, which is a strong permutation (Luby and Rackoff, 1988).
void run_rounds(std::span<std::byte> handle, std::array<std::uint8_t, 4> rounds) {
  if (!briefing().has_seal) return;
  const std::array halves{handle.first(handle.size() / 2), handle.last(handle.size() / 2)};
  for (const std::uint8_t round : rounds) {
    const Digest mask = derive(briefing().seal, "handle", {bytes_of(round), halves[round % 2]});
    for (std::size_t i = 0; std::byte & byte : halves[1 - round % 2])
      byte ^= std::byte{mask.at(i++)};
  }
}

const Driver* inner;  // the table without seals

template <auto get, class Handle, class Object>
CUresult get_sealed(Handle* handle, Object object) {
  const CUresult result = (inner->*get)(handle, object);
  if (result == CUDA_SUCCESS && handle != nullptr) *handle = sealed(*handle);
  return result;
}

}  // namespace

void seal(std::span<std::byte> handle) { run_rounds(handle, {0, 1, 2, 3}); }
void unseal(std::span<std::byte> handle) { run_rounds(handle, {3, 2, 1, 0}); }

// A pointer of a pool is of no use without the pool's ticket, which is sealed.
void meter::seal_handles(Driver& table) {
  inner = new Driver(table);
  table.cuIpcGetMemHandle = get_sealed<&Driver::cuIpcGetMemHandle>;
  table.cuIpcGetEventHandle = get_sealed<&Driver::cuIpcGetEventHandle>;
  table.cuIpcOpenMemHandle_v2 = [](CUdeviceptr* opened, CUipcMemHandle handle, unsigned flags) {
    return inner->cuIpcOpenMemHandle_v2(opened, unsealed(handle), flags);
  };
  table.cuIpcOpenEventHandle = [](CUevent* opened, CUipcEventHandle handle) {
    return inner->cuIpcOpenEventHandle(opened, unsealed(handle));
  };
}

}  // namespace rgpu::worker
