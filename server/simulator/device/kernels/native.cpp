#include "server/simulator/device/kernels/native.hpp"

#include <atomic>

#include "proto/api/driver/exports/refuse.hpp"
#include "server/simulator/device/ptx/launch.hpp"

namespace rgpu::cpu {
namespace {

std::atomic<NativeBody> body;

class Running final : public NativeLaunch {
 public:
  explicit Running(const ptx::Launch& launch) : launch_(launch) {}

  const std::byte* parameters() const override { return launch_.parameters.data(); }

  std::byte* reach(std::uint64_t address, std::size_t size, bool writes) override {
    const auto memory = launch_.find_memory(address);
    if (!memory || size > memory->size - (address - memory->address)) return nullptr;
    if (writes && memory->is_read_only) return nullptr;
    held_.push_back(memory);
    return memory->bytes + (address - memory->address);
  }

 private:
  const ptx::Launch& launch_;
  std::vector<std::shared_ptr<const ptx::Storage>> held_;
};

}  // namespace

bool run_native(const ptx::Launch& launch) {
  const NativeBody run = body;
  if (run == nullptr || launch.kernel->name != kNativeKernel) return false;
  Running running(launch);
  if (const CUresult result = run(running)) {
    throw ptx::Fault{result, result == CUDA_ERROR_ILLEGAL_ADDRESS
                                 ? "a matrix is not inside memory that the device may use"
                                 : "the server is out of memory"};
  }
  return true;
}

}  // namespace rgpu::cpu

CUresult cuGetExportTable(const void** table, const CUuuid* id) {
  using namespace rgpu::cpu;
  static constexpr NativeTable kTable{[](NativeBody given) { body = given; }};
  if (table == nullptr || id == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (std::string_view(id->bytes, sizeof id->bytes) != kNativeTable) {
    return static_cast<CUresult>(rgpu::refuse("cuGetExportTable", "this driver does not have it"));
  }
  *table = &kTable;
  return CUDA_SUCCESS;
}
