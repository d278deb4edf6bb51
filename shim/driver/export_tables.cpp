// cuGetExportTable. rgpu's libcublas, libnvinfer and the like hold only exports. Each gets a table
// here, which leads to its forwarding code inside this library.

#include "generated/shim_calls.hpp"
#include "proto/api/libraries/bridge.h"
#include "proto/api/tensorrt/bridge.h"
#include "shim/driver/old_runtime/private_tables.hpp"

namespace rgpu::shim {

CUresult by_hand::cuGetExportTable(const void** ppExportTable, const CUuuid* pExportTableId) {
  if (ppExportTable == nullptr || pExportTableId == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *ppExportTable = nullptr;
  const std::string_view uuid = as_text(bytes_of(*pExportTableId));
  if (uuid == RGPU_TENSORRT_TABLE) return answer(ppExportTable, &kTensorRtBridge);
  if (uuid == RGPU_LIBRARY_TABLE) return answer(ppExportTable, &kLibraryBridge);
  return old_runtime::find_table(ppExportTable, pExportTableId);
}

}  // namespace rgpu::shim
