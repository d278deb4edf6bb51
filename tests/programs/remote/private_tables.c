/* The driver's private tables, used as NVIDIA's runtime up to 11.1 uses them. */
#include "../harness.h"

typedef void (*Slot)(void);
typedef void (*Destructor)(CUcontext, void*, void*);
#define SLOT(table, index, ...) ((CUresult(*)(__VA_ARGS__))(table)[index])

static const char kRuntime[] = "\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9";
static const char kTools[] = "\xa0\x94\x79\x8c\x2e\x74\x2e\x74\x93\xf2\x08\x00\x20\x0c\x0a\x66";
static const char kThreads[] = "\x42\xd8\x5a\x81\x23\xf6\xcb\x47\x82\x98\xf6\xe7\x8a\x3a\xec\xdc";
static const char kStorage[] = "\xc6\x93\x33\x6e\x11\x21\xdf\x11\xa8\xc3\x68\xf3\x55\xd8\x95\x93";
static const char kModules[] = "\x6e\x16\x3f\xbe\xb9\x58\x44\x4d\x83\x5c\xe1\x82\xaf\xf1\x99\x1e";
static const char kContexts[] = "\x21\x31\x8c\x60\x97\x14\x32\x48\x8c\xa6\x41\xff\x73\x24\xc8\xf2";

static const Slot* table_of(const char* id, size_t slots) {
  const void* table = NULL;
  CU(cuGetExportTable(&table, (const CUuuid*)id));
  CHECK(slots == 0 || *(const size_t*)table == slots * sizeof(Slot));
  return table;
}

CASE(private_tables_start_a_runtime) {
  const Slot* runtime = table_of(kRuntime, 13);
  const Slot* tools = table_of(kTools, 7);
  const void* unknown = runtime;
  table_of(kThreads, 3);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuGetExportTable(&unknown, &(CUuuid){{0}}));
  CHECK(unknown == NULL);
  for (int slot = 2; slot <= 6; slot += 4) {
    unsigned* switches = NULL;
    size_t count = 0;
    CU(SLOT(tools, slot, unsigned**, size_t*)(&switches, &count));
    CHECK(count == (slot == 2 ? 1024 : 14) && switches[0] == 0 && switches[count - 1] == 0);
  }

  CUcontext early = NULL;
  unsigned flags = 0;
  int active = 1;
  EXPECT(CUDA_ERROR_NOT_INITIALIZED, SLOT(runtime, 2, CUcontext*, CUdevice)(&early, 0));
  CU(cuInit(0));
  EXPECT(CUDA_ERROR_INVALID_DEVICE, SLOT(runtime, 2, CUcontext*, CUdevice)(&early, 99));
  CU(SLOT(runtime, 2, CUcontext*, CUdevice)(&early, 0));
  CU(cuCtxSetCurrent(early));
  CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
  CHECK(!active);
  start();
  CHECK(early == context);
}

static int destroyed;

/* The runtime's destructor calls the driver. */
static void destroy(CUcontext owner, void* key, void* value) {
  unsigned flags = 0;
  int active = 0;
  CHECK(owner == value && key == &destroyed);
  CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
  destroyed++;
}

CASE(private_tables_keep_values_in_contexts) {
  const Slot* storage = table_of(kStorage, 0);
  CUresult (*put)(CUcontext, void*, void*, Destructor) =
      SLOT(storage, 0, CUcontext, void*, void*, Destructor);
  CUresult (*get)(void**, CUcontext, void*) = SLOT(storage, 2, void**, CUcontext, void*);
  CUcontext other = NULL;
  void* value = NULL;
  start();
  EXPECT(CUDA_ERROR_INVALID_HANDLE, get(&value, NULL, &destroyed));
  CU(put(NULL, &destroyed, context, destroy));
  CU(put(context, &value, context, destroy));
  CU(SLOT(storage, 1, CUcontext, void*)(NULL, &value));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, get(&value, context, &value));

  CU(cuCtxCreate(&other, NULL, 0, 0));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, get(&value, NULL, &destroyed));
  CU(put(NULL, &destroyed, other, destroy));
  CU(cuCtxDestroy(other));
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, get(&value, other, &destroyed));
  CU(get(&value, NULL, &destroyed));
  CHECK(destroyed == 1 && value == context);

  CU(cuDevicePrimaryCtxReset(0));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, get(&value, NULL, &destroyed));
  CHECK(destroyed == 2);
}

struct Wrapper {
  unsigned magic, version;
  const void *fatbin, *more;
};

struct EntryHeader {
  uint16_t kind, version;
  uint32_t header_size;
  uint64_t payload_size;
  uint32_t unused[3], architecture;
};

/* The test's fatbin, followed by NUMBER MiB of code for a device of 2010. */
static char* fatbin_with_foreign_code(void) {
  size_t size = 0;
  char* own = read_file(beside_program("kernels.fatbin"), &size);
  const struct EntryHeader foreign = {2, 0x101, 64, number * MIB, {0}, 20};
  const uint64_t entries_size = size - 16 + foreign.header_size + foreign.payload_size;
  char* all = calloc(1, 16 + entries_size);
  CHECK(all != NULL);
  memcpy(all, own, size);
  memcpy(all + 8, &entries_size, sizeof entries_size);
  memcpy(all + size, &foreign, sizeof foreign);
  free(own);
  return all;
}

CASE(private_tables_load_modules) {
  const Slot* runtime = table_of(kRuntime, 13);
  char* fatbin = fatbin_with_foreign_code();
  const struct Wrapper wrapper = {0x466243B1, 1, fatbin, NULL};
  enum { kWays = 3 };
  CUmodule loaded[kWays] = {0};
  start();
  CU(SLOT(runtime, 1, CUmodule*, const void*)(&loaded[0], &wrapper));
  CU(SLOT(runtime, 6, CUmodule*, const void*, void*, void*, int)(&loaded[1], &wrapper, 0, 0, 0));
  CU(SLOT(runtime, 8, const void*, CUmodule*, void*, void*, int)(fatbin, &loaded[2], 0, 0, 0));
  for (size_t i = 0; i < kWays; i++) {
    CUfunction add = NULL;
    CUdeviceptr word = device_zeros(4);
    void* arguments[] = {&word, &(unsigned){1}, &(unsigned){5}};
    CU(cuModuleGetFunction(&add, loaded[i], "add"));
    CU(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    CHECK(read_word(word) == 5);
    CU(SLOT(runtime, 7, CUmodule)(loaded[i]));
  }
  EXPECT(CUDA_ERROR_INVALID_VALUE, SLOT(runtime, 1, CUmodule*, const void*)(&loaded[0], NULL));
  free(fatbin);
}

CASE(private_tables_find_every_function) {
  const char* names[] = {"add", "fold", "linger"};
  size_t size = 0;
  char* fatbin = read_file(beside_program("kernels.fatbin"), &size);
  CUfunction function = NULL;
  start();
  CU(SLOT(table_of(kRuntime, 13), 1, CUmodule*, void*)(&module, fatbin));
  for (long i = 0; i < number; i++) {
    CHECK(i < (long)COUNT(names));
    CU(cuModuleGetFunction(&function, module, names[i]));
  }
  EXPECT(CUDA_ERROR_NOT_FOUND, cuModuleGetFunction(&function, module, "absent"));
  free(fatbin);
}

/* As cuFFT's: cubins for older devices, and the unit that they were linked from. */
CASE(private_tables_link_for_a_new_device) {
  const struct {
    uint32_t magic, version_and_size;
    uint64_t entries_size;
    struct EntryHeader entry;
    char rest[32];
  } old = {0xBA55ED50, 0x100001, 64, {2, 0x101, 64, 0, {0}, 20}, {0}};
  size_t size = 0;
  char* units[] = {read_file(beside_program("kernels.fatbin"), &size), NULL};
  struct Wrapper wrapper = {0x466243B1, 1, &old, units};
  CUresult (*load)(CUmodule*, void*) = SLOT(table_of(kRuntime, 13), 1, CUmodule*, void*);
  start();
  EXPECT(CUDA_ERROR_NO_BINARY_FOR_GPU, load(&module, &wrapper));
  wrapper.version = 2;
  module = NULL;
  CU(load(&module, &wrapper));
  const CUdeviceptr word = device_zeros(4);
  launch_add(NULL, word, 1, 9);
  CHECK(read_word(word) == 9);
  free(units[0]);
}

static void count_add(void* found, CUfunction function, int unused) {
  const char* name = NULL;
  CU(cuFuncGetName(&name, function));
  *(int*)found += unused == 0 && strcmp(name, "add") == 0;
}

CASE(private_tables_serve_cufft) {
  typedef unsigned (*Visit)(CUcontext, CUmodule, void (*)(void*, CUfunction, int), void*);
  unsigned long long ids[2] = {0};
  unsigned count = 0;
  int found = 0;
  start();
  CU(cuModuleGetFunctionCount(&count, module));
  CHECK(((Visit)table_of(kModules, 104)[7])(context, module, count_add, &found) == count);
  CU(SLOT(table_of(kContexts, 95), 4, CUcontext, unsigned long long*)(context, &ids[0]));
  CU(cuCtxGetId(context, &ids[1]));
  CHECK(found == 1 && ids[0] == ids[1]);
}

CASE(private_tables_refuse_other_slots) {
  EXPECT(CUDA_ERROR_NOT_SUPPORTED, SLOT(table_of(kRuntime, 13), 12, void)());
}
