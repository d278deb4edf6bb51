// An old runtime asks for every function of every module by name. This answers all of that at once.

#include "generated/old_runtime/worker_calls.hpp"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

CUresult by_hand::rgpuListFunctions(Request& request, CUmodule module, unsigned first,
                                    unsigned* total, rgpuBytes* list) {
  const Driver& driver = request.driver();
  unsigned count = 0;
  required(total) = 0;
  if (driver.cuModuleGetFunctionCount(&count, module) != CUDA_SUCCESS) return CUDA_SUCCESS;
  std::vector<CUfunction> functions(count);
  if (driver.cuModuleEnumerateFunctions(functions.data(), count, module) != CUDA_SUCCESS) {
    return CUDA_SUCCESS;
  }
  Buffer& items = request.lane().outputs;
  for (std::size_t i = first; i < count && items.size() < kMaxArrayBytes; ++i) {
    const char* symbol = nullptr;
    check(driver.cuFuncGetName(&symbol, functions[i]));
    // A function that is only listed may not be loaded yet.
    check(driver.cuModuleGetFunction(&functions[i], module, symbol));
    items.put(request.identify(functions[i], request.subject()));
    items.put_sized(bytes_at(symbol, strnlen(symbol, kMaxArrayBytes)));
  }
  *total = count;
  *list = {items.data(), items.size()};
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
