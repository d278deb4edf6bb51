// Registration runs in the constructors of every CUDA library, so it makes no driver call.

#include "shim/runtime/registry.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>

#include "proto/base/say.hpp"
#include "proto/base/settings.hpp"
#include "shim/runtime/binary.hpp"
#include "shim/runtime/contexts.hpp"

namespace rgpu::runtime {
namespace {

struct Definition {
  std::shared_ptr<Binary> binary;
  const char* name = nullptr;
  bool is_kernel = false;
};

// Never freed, because launches read it without the lock. A later library may take it over.
struct Symbol {
  const void* host = nullptr;
  std::atomic<CUkernel> kernel;
  std::vector<Definition> definitions;  // several binaries may define a template; the first counts
};

struct Registration {
  std::shared_ptr<Binary> binary;
  std::vector<Symbol*> symbols;
};

struct Registry {
  std::mutex mutex;  // never held during a driver call
  std::unordered_map<const void*, Symbol> symbols;
  std::unordered_map<void**, Registration> binaries;
  std::set<void**> unloaded;      // wholly registered, and not yet seen by load_eagerly()
  std::vector<Symbol*> launched;  // those that have a kernel
};

// Never destroyed, because exit handlers and static destructors use it.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::array<std::atomic<const Symbol*>, 4096> recent;

std::atomic<const Symbol*>& recent_slot(const void* host) {
  return recent[reinterpret_cast<std::uintptr_t>(host) * 0x9E3779B97F4A7C15U >> 52];
}

void in_child() {
  Registry& all = registry();
  for (Symbol* symbol : all.launched) symbol->kernel = nullptr;
  all.launched.clear();
  for (auto& [handle, registration] : all.binaries) registration.binary->forget();
  forget_contexts();
  all.mutex.unlock();
}

__attribute__((constructor)) void watch_forks() {
  pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); }, in_child);
}

// Runs a change to a binary's registration. If memory runs out, its symbols stay unknown.
template <class Change>
void change(void** handle, Change body) noexcept {
  try {
    const std::lock_guard lock(registry().mutex);
    const auto found = registry().binaries.find(handle);
    if (found != registry().binaries.end()) body(found->second);
  } catch (const std::exception&) {
    say_once("there is no memory to register this program's kernels; they cannot be launched");
  }
}

void define(void** handle, const void* host, const char* name, bool is_kernel) {
  change(handle, [&](Registration& registration) {
    Symbol& symbol = registry().symbols[host];
    if (symbol.host == nullptr) symbol.host = host;
    registration.symbols.push_back(&symbol);
    symbol.definitions.push_back({registration.binary, name, is_kernel});
  });
}

// Under the lock.
Symbol* find(const void* host, bool is_kernel) {
  const auto found = registry().symbols.find(host);
  if (found == registry().symbols.end()) return nullptr;
  const std::vector<Definition>& definitions = found->second.definitions;
  return !definitions.empty() && definitions[0].is_kernel == is_kernel ? &found->second : nullptr;
}

CUkernel resolve(const void* func) {
  load_eagerly();
  std::unique_lock lock(registry().mutex);
  Symbol* symbol = find(func, true);
  if (symbol == nullptr) return nullptr;
  if (symbol->kernel == nullptr) {
    const Definition definition = symbol->definitions[0];
    lock.unlock();
    CUkernel kernel = nullptr;
    const CUresult result =
        cuLibraryGetKernel(&kernel, definition.binary->library(), definition.name);
    require(result != CUDA_ERROR_NOT_FOUND, cudaErrorInvalidDeviceFunction);
    check(result);
    lock.lock();
    require(find(func, true) != nullptr, cudaErrorInvalidDeviceFunction);  // unregistered meanwhile
    if (symbol->kernel.exchange(kernel) == nullptr) registry().launched.push_back(symbol);
  }
  recent_slot(func).store(symbol, std::memory_order_release);
  return symbol->kernel;
}

// Host code names a managed variable by the address that loading gave it.
const Binary::Managed* find_managed(const void* address) {
  for (const auto& [handle, registration] : registry().binaries) {
    for (const Binary::Managed& variable : registration.binary->managed) {
      if (address != nullptr && *variable.pointer == address) return &variable;
    }
  }
  return nullptr;
}

}  // namespace

// A binary that cannot be loaded fails at its first use, as it does without this.
void load_eagerly() {
  std::vector<std::shared_ptr<Binary>> binaries;
  if (const std::lock_guard lock(registry().mutex); !registry().unloaded.empty()) {
    const bool is_eager = setting("CUDA_MODULE_LOADING") == "EAGER";
    for (void** handle : std::exchange(registry().unloaded, {})) {
      const auto found = registry().binaries.find(handle);
      if (is_eager && found != registry().binaries.end()) binaries.push_back(found->second.binary);
    }
  }
  for (const std::shared_ptr<Binary>& binary : binaries) {
    try {
      binary->library();
    } catch (const Failure&) {
      continue;
    }
  }
}

CUkernel recent_kernel(const void* func) noexcept {
  const Symbol* symbol = recent_slot(func).load(std::memory_order_acquire);
  return symbol != nullptr && symbol->host == func ? symbol->kernel.load() : nullptr;
}

CUkernel registered_kernel(const void* func) {
  CUkernel kernel = recent_kernel(func);
  return kernel != nullptr ? kernel : resolve(func);
}

CUfunction function_of(const void* func) {
  require(func != nullptr, cudaErrorInvalidDeviceFunction);
  CUfunction function = nullptr;
  if (CUkernel kernel = registered_kernel(func)) {
    check(cuKernelGetFunction(&function, kernel));
    return function;
  }
  void* handle = const_cast<void*>(func);
  const CUresult result = cuKernelGetFunction(&function, static_cast<CUkernel>(handle));
  if (result == CUDA_SUCCESS) return function;
  if (result != CUDA_ERROR_INVALID_HANDLE && result != CUDA_ERROR_INVALID_VALUE) fail(result);
  CUmodule module = nullptr;
  function = static_cast<CUfunction>(handle);
  require(cuFuncGetModule(&module, function) == CUDA_SUCCESS, cudaErrorInvalidDeviceFunction);
  return function;
}

void* address_of_function(CUfunction function) {
  const char* name = nullptr;
  if (cuFuncGetName(&name, function) != CUDA_SUCCESS) return function;
  std::vector<const void*> namesakes;
  {
    const std::lock_guard lock(registry().mutex);
    for (const Symbol* symbol : registry().launched) {
      if (std::strcmp(symbol->definitions[0].name, name) == 0) namesakes.push_back(symbol->host);
    }
  }
  for (const void* host : namesakes) {
    if (function_of(host) == function) return const_cast<void*>(host);
  }
  return function;
}

Variable variable_of(const void* symbol) {
  std::unique_lock lock(registry().mutex);
  const Symbol* found = find(symbol, false);
  if (found == nullptr) {
    const Binary::Managed* managed = find_managed(symbol);
    require(managed != nullptr, cudaErrorInvalidSymbol);
    return {address_of(symbol), managed->size};
  }
  const Definition definition = found->definitions[0];
  lock.unlock();
  Variable variable{};
  const CUresult result = cuLibraryGetGlobal(&variable.address, &variable.size,
                                             definition.binary->library(), definition.name);
  require(result != CUDA_ERROR_NOT_FOUND, cudaErrorInvalidSymbol);
  check(result);
  return variable;
}

// The functions that nvcc and clang call, as crt/host_runtime.h declares them.
extern "C" {

void** __cudaRegisterFatBinary(void* fatCubin) try {
  auto binary = std::make_shared<Binary>(fatCubin);
  auto* handle = reinterpret_cast<void**>(binary.get());
  const std::lock_guard lock(registry().mutex);
  registry().binaries[handle].binary = std::move(binary);
  return handle;
} catch (const std::exception&) {
  return nullptr;
}

void __cudaRegisterFatBinaryEnd(void** handle) {
  change(handle, [&](Registration&) { registry().unloaded.insert(handle); });
}

// At exit the binary stays: later handlers may still launch, and unloading would wait for kernels.
void __cudaUnregisterFatBinary(void** handle) {
  if (is_exiting()) return;
  std::shared_ptr<Binary> binary;
  change(handle, [&](Registration& registration) {
    binary = registration.binary;
    const auto is_its = [&](const Definition& definition) { return definition.binary == binary; };
    for (Symbol* symbol : registration.symbols) {
      if (!symbol->definitions.empty() && is_its(symbol->definitions[0])) symbol->kernel = nullptr;
      std::erase_if(symbol->definitions, is_its);
    }
    std::erase_if(registry().launched, [](Symbol* symbol) { return symbol->kernel == nullptr; });
    registry().binaries.erase(handle);
  });
  if (binary) binary->unload();
}

void __cudaRegisterFunction(void** handle, const char* hostFun, char* /*deviceFun*/,
                            const char* deviceName, int /*thread_limit*/, uint3* /*tid*/,
                            uint3* /*bid*/, dim3* /*bDim*/, dim3* /*gDim*/, int* /*wSize*/) {
  define(handle, hostFun, deviceName, true);
}

void __cudaRegisterVar(void** handle, char* hostVar, char* /*deviceAddress*/,
                       const char* deviceName, int /*ext*/, std::size_t /*size*/, int /*constant*/,
                       int /*global*/) {
  define(handle, hostVar, deviceName, false);
}

void __cudaRegisterManagedVar(void** handle, void** hostVarPtrAddress, char* /*deviceAddress*/,
                              const char* deviceName, int /*ext*/, std::size_t size,
                              int /*constant*/, int /*global*/) {
  change(handle, [&](Registration& registration) {
    registration.binary->managed.push_back({hostVarPtrAddress, deviceName, size});
  });
}

// Precedes host code's use of a managed variable. That code follows the pointer whatever the
// answer, so after a failure it is given plain memory, and learns the error from its next call.
char __cudaInitModule(void** handle) {
  std::shared_ptr<Binary> binary;
  change(handle, [&](Registration& registration) { binary = registration.binary; });
  if (!binary) return 0;
  const auto load = [&]() -> Result {
    binary->library();
    return cudaSuccess;
  };
  if (enter(Needs::kContext, load) == cudaSuccess) return 1;
  change(handle, [&](Registration&) {
    for (const Binary::Managed& variable : binary->managed) {
      if (*variable.pointer == nullptr) *variable.pointer = std::calloc(variable.size, 1);
    }
  });
  return 0;
}

}  // extern "C"
}  // namespace rgpu::runtime
