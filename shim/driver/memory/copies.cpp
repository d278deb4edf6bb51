// Linear copies.

#include "client/memory/copies.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {

CUresult by_hand::cuMemcpy(Call& call, CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
  return copy_by_address(call, dst, src, {ByteCount, call.default_stream(), Returns::kWhenDone});
}

CUresult by_hand::cuMemcpyAsync(Call& call, CUdeviceptr dst, CUdeviceptr src, size_t ByteCount,
                                CUstream hStream) {
  return copy_by_address(call, dst, src, {ByteCount, hStream, Returns::kAtOnce});
}

CUresult by_hand::cuMemcpyHtoD_v2(Call& call, CUdeviceptr dstDevice, const void* srcHost,
                                  size_t ByteCount) {
  return copy_to_device(call, dstDevice, srcHost,
                        {ByteCount, call.default_stream(), Returns::kWhenDone});
}

CUresult by_hand::cuMemcpyHtoDAsync_v2(Call& call, CUdeviceptr dstDevice, const void* srcHost,
                                       size_t ByteCount, CUstream hStream) {
  return copy_to_device(call, dstDevice, srcHost, {ByteCount, hStream, Returns::kAtOnce});
}

CUresult by_hand::cuMemcpyDtoH_v2(Call& call, void* dstHost, CUdeviceptr srcDevice,
                                  size_t ByteCount) {
  return copy_to_host(call, dstHost, srcDevice,
                      {ByteCount, call.default_stream(), Returns::kWhenDone});
}

CUresult by_hand::cuMemcpyDtoHAsync_v2(Call& call, void* dstHost, CUdeviceptr srcDevice,
                                       size_t ByteCount, CUstream hStream) {
  return copy_to_host(call, dstHost, srcDevice, {ByteCount, hStream, Returns::kAtOnce});
}

CUresult by_hand::cuMemcpyDtoDAsync_v2(Call& call, CUdeviceptr dstDevice, CUdeviceptr srcDevice,
                                       size_t ByteCount, CUstream hStream) {
  const Copy copy{ByteCount, hStream, Returns::kAtOnce};
  const Range* to = call.session().ranges.find(dstDevice);
  const Range* from = call.session().ranges.find(srcDevice);
  if (to == nullptr || from == nullptr || !(to->on_host() || from->on_host())) {
    return copy_on_device(call, dstDevice, srcDevice, copy);
  }
  call.note_host_memory();
  return copy_by_address(call, dstDevice, srcDevice, copy);
}

}  // namespace rgpu::shim
