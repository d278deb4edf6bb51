/* A program for the pool's tests. It obeys its arguments, or else the lines of stdin, and answers
 * each with a line: a CUresult, and then any values.
 *
 *   devices                 their count, and the first one's total and free MiB, and its UUID's
 * last byte take WAY MIB            allocates; see kWays free | reset            frees all, or
 * resets the context work SEED MILLISECONDS  runs kernels in what it took last for that long, and
 * gives a sum module MIB PADDING_MIB  loads a module with a variable of that size give KIND | open
 * KIND HEX    an IPC handle of the last `memory`, or of an `event`
 */

#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define TRY(call)                            \
  do {                                       \
    const CUresult tried = (call);           \
    if (tried != CUDA_SUCCESS) return tried; \
  } while (0)

enum { kMostBlocks = 4096, kMib = 1 << 20, kWords = 4096 };

typedef struct {
  CUdeviceptr address;
  size_t size;
  void* object;
  int way;
} Block;

static Block blocks[kMostBlocks];
static int block_count;
static CUstream stream;
static char values[512];

static const CUmemLocation kHere = {.type = CU_MEM_LOCATION_TYPE_DEVICE};

static CUresult take_plain(Block* block) { return cuMemAlloc(&block->address, block->size); }
static CUresult free_plain(Block* block) { return cuMemFree(block->address); }

static CUresult take_pitched(Block* block) {
  size_t pitch = 0;
  return cuMemAllocPitch(&block->address, &pitch, 4000, block->size / 4096, 4);
}

static CUresult take_managed(Block* block) {
  return cuMemAllocManaged(&block->address, block->size, CU_MEM_ATTACH_GLOBAL);
}

static CUDA_ARRAY3D_DESCRIPTOR array_of(size_t size) {
  return (CUDA_ARRAY3D_DESCRIPTOR){1024, size / 16384, 0, CU_AD_FORMAT_FLOAT, 4, 0};
}

static CUresult take_array(Block* block) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = array_of(block->size);
  const CUDA_ARRAY_DESCRIPTOR flat = {shape.Width, shape.Height, shape.Format, shape.NumChannels};
  return cuArrayCreate((CUarray*)&block->object, &flat);
}

static CUresult take_volume(Block* block) {
  CUDA_ARRAY3D_DESCRIPTOR shape = array_of(block->size / 4);
  shape.Depth = 4;
  return cuArray3DCreate((CUarray*)&block->object, &shape);
}

static CUresult free_array(Block* block) { return cuArrayDestroy(block->object); }

/* Its two levels come to 15/16 of the size. */
static CUresult take_mipmap(Block* block) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = array_of(block->size / 4 * 3);
  return cuMipmappedArrayCreate((CUmipmappedArray*)&block->object, &shape, 2);
}

static CUresult free_mipmap(Block* block) { return cuMipmappedArrayDestroy(block->object); }

static CUresult take_async(Block* block) {
  return cuMemAllocAsync(&block->address, block->size, stream);
}

static CUresult free_async(Block* block) { return cuMemFreeAsync(block->address, stream); }

/* The pool keeps what is freed. */
static CUresult take_pooled(Block* block) {
  static CUmemoryPool pool;
  if (pool == NULL) {
    const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = kHere};
    cuuint64_t threshold = UINT64_MAX;
    TRY(cuMemPoolCreate(&pool, &properties));
    TRY(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  }
  return cuMemAllocFromPoolAsync(&block->address, block->size, pool, stream);
}

/* Only its mapping keeps it. */
static CUresult take_virtual(Block* block) {
  const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = kHere};
  const CUmemAccessDesc access = {kHere, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  TRY(cuMemCreate(&handle, block->size, &properties, 0));
  TRY(cuMemAddressReserve(&block->address, block->size, 0, 0, 0));
  TRY(cuMemMap(block->address, block->size, 0, handle, 0));
  TRY(cuMemRelease(handle));
  return cuMemSetAccess(block->address, block->size, &access, 1);
}

static CUresult free_virtual(Block* block) {
  TRY(cuMemUnmap(block->address, block->size));
  return cuMemAddressFree(block->address, block->size);
}

/* Only its descriptor keeps it. */
static CUresult take_exported(Block* block) {
  const CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  const CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED, .requestedHandleTypes = type, .location = kHere};
  CUmemGenericAllocationHandle handle = 0;
  int descriptor = -1;
  TRY(cuMemCreate(&handle, block->size, &properties, 0));
  TRY(cuMemExportToShareableHandle(&descriptor, handle, type, 0));
  return cuMemRelease(handle);
}

static CUresult launch_once(CUgraph graph) {
  CUgraphExec exec = NULL;
  TRY(cuGraphInstantiate(&exec, graph, 0));
  CUresult result = cuGraphLaunch(exec, stream);
  if (result == CUDA_SUCCESS) result = cuStreamSynchronize(stream);
  TRY(cuGraphExecDestroy(exec));
  TRY(cuGraphDestroy(graph));
  return result;
}

static CUresult take_in_graph(Block* block) {
  CUDA_MEM_ALLOC_NODE_PARAMS parameters = {
      .poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = kHere},
      .bytesize = block->size};
  CUgraph graph = NULL;
  CUgraphNode node = NULL;
  TRY(cuGraphCreate(&graph, 0));
  TRY(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &parameters));
  block->address = parameters.dptr;
  return launch_once(graph);
}

static CUresult take_captured(Block* block) {
  CUgraph graph = NULL;
  TRY(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  TRY(take_async(block));
  TRY(cuStreamEndCapture(stream, &graph));
  return launch_once(graph);
}

static CUresult take_mapped(Block* block) {
  TRY(cuMemHostAlloc(&block->object, block->size, CU_MEMHOSTALLOC_DEVICEMAP));
  const CUresult result = cuMemHostGetDevicePointer(&block->address, block->object, 0);
  if (result != CUDA_SUCCESS) cuMemFreeHost(block->object);
  return result;
}

static CUresult free_mapped(Block* block) { return cuMemFreeHost(block->object); }

static const struct {
  const char* name;
  CUresult (*take)(Block*);
  CUresult (*free)(Block*);
} kWays[] = {
    {"plain", take_plain, free_plain},       {"pitched", take_pitched, free_plain},
    {"managed", take_managed, free_plain},   {"array", take_array, free_array},
    {"volume", take_volume, free_array},     {"mipmap", take_mipmap, free_mipmap},
    {"async", take_async, free_async},       {"pooled", take_pooled, free_async},
    {"virtual", take_virtual, free_virtual}, {"graph", take_in_graph, free_plain},
    {"captured", take_captured, free_plain}, {"mapped", take_mapped, free_mapped},
    {"exported", take_exported, NULL},
};

static CUresult take(const char* way, size_t mib) {
  for (int i = 0; i < (int)(sizeof kWays / sizeof *kWays) && block_count < kMostBlocks; ++i) {
    if (strcmp(way, kWays[i].name) != 0) continue;
    blocks[block_count] = (Block){.size = mib * kMib, .way = i};
    TRY(kWays[i].take(&blocks[block_count]));
    ++block_count;
    return cuStreamSynchronize(stream);
  }
  return CUDA_ERROR_INVALID_VALUE;
}

static CUresult free_all(void) {
  while (block_count != 0) {
    Block* block = &blocks[--block_count];
    if (kWays[block->way].free != NULL) TRY(kWays[block->way].free(block));
  }
  return cuCtxSynchronize();
}

static CUresult open_device(void) {
  CUcontext context = NULL;
  if (stream != NULL) return CUDA_SUCCESS;
  TRY(cuInit(0));
  TRY(cuDevicePrimaryCtxRetain(&context, 0));
  TRY(cuCtxSetCurrent(context));
  return cuStreamCreate(&stream, CU_STREAM_DEFAULT);
}

static CUresult describe(void) {
  int count = 0;
  size_t total = 0;
  size_t free_bytes = 0;
  size_t also_total = 0;
  CUuuid uuid;
  TRY(cuDeviceGetCount(&count));
  TRY(cuDeviceTotalMem(&total, 0));
  TRY(cuMemGetInfo(&free_bytes, &also_total));
  TRY(cuDeviceGetUuid(&uuid, 0));
  snprintf(values, sizeof values, " %d %zu %zu %d", count, total / kMib, free_bytes / kMib,
           uuid.bytes[15]);
  return total == also_total ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

#define PTX_HEADER ".version 7.0\n.target sm_75\n.address_size 64\n"

static const char kAddIndex[] = PTX_HEADER
    ".visible .entry add_index(.param .u64 words) {\n"
    ".reg .b32 %r<5>; .reg .b64 %rd<3>;\n"
    "ld.param.u64 %rd1, [words]; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %tid.x;\n"
    "mad.lo.u32 %r3, %r1, 64, %r2; mul.wide.u32 %rd2, %r3, 4; add.u64 %rd1, %rd1, %rd2;\n"
    "ld.global.u32 %r4, [%rd1]; add.u32 %r4, %r4, %r3; st.global.u32 [%rd1], %r4; ret; }\n";

/* Word i ends as seed + 10 i. */
static CUresult work(unsigned seed, long milliseconds) {
  static uint32_t words[kWords];
  CUmodule module = NULL;
  CUfunction kernel = NULL;
  CUdeviceptr memory = blocks[block_count - 1].address;
  void* arguments[] = {&memory};
  const struct timespec pause = {milliseconds / 10000, milliseconds % 10000 * 100000};
  TRY(cuModuleLoadData(&module, kAddIndex));
  TRY(cuModuleGetFunction(&kernel, module, "add_index"));
  TRY(cuMemsetD32(memory, seed, kWords));
  for (int step = 0; step < 10; ++step) {
    TRY(cuLaunchKernel(kernel, kWords / 64, 1, 1, 64, 1, 1, 0, stream, arguments, NULL));
    TRY(cuStreamSynchronize(stream));
    nanosleep(&pause, NULL);
  }
  TRY(cuMemcpyDtoH(words, memory, sizeof words));
  unsigned long long sum = 0;
  for (int i = 0; i < kWords; ++i) sum += words[i];
  snprintf(values, sizeof values, " %llu", sum);
  return cuModuleUnload(module);
}

static CUresult load_module(size_t mib, size_t padding_mib) {
  const size_t size = 256 + padding_mib * kMib;
  char* text = calloc(size + 1, 1);
  const int start =
      snprintf(text, size, PTX_HEADER ".visible .global .b8 large[%zu];\n//", mib * kMib + 1);
  for (uint32_t i = start, noise = 1; i < size; ++i)
    text[i] = (char)('a' + ((noise = noise * 1664525 + 1013904223) >> 28));
  CUmodule module = NULL;
  const CUresult result = cuModuleLoadData(&module, text);
  free(text);
  return result;
}

typedef union {
  CUipcMemHandle memory;
  CUipcEventHandle event;
  unsigned char bytes[CU_IPC_HANDLE_SIZE];
} Handle;

static CUresult give(const char* kind) {
  Handle handle;
  CUevent event = NULL;
  if (strcmp(kind, "memory") == 0) {
    TRY(cuIpcGetMemHandle(&handle.memory, blocks[block_count - 1].address));
  } else {
    TRY(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    TRY(cuIpcGetEventHandle(&handle.event, event));
  }
  values[0] = ' ';
  for (size_t i = 0; i < sizeof handle; ++i)
    snprintf(values + 1 + 2 * i, 3, "%02x", handle.bytes[i]);
  return CUDA_SUCCESS;
}

static CUresult open_handle(const char* kind, const char* digits) {
  Handle handle;
  CUevent event = NULL;
  CUdeviceptr address = 0;
  uint32_t first = 0;
  for (size_t i = 0; i < sizeof handle; ++i)
    handle.bytes[i] = strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
  if (strcmp(kind, "event") == 0) return cuIpcOpenEventHandle(&event, handle.event);
  TRY(cuIpcOpenMemHandle(&address, handle.memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  TRY(cuMemcpyDtoH(&first, address, sizeof first));
  snprintf(values, sizeof values, " %u", first);
  return CUDA_SUCCESS;
}

static CUresult obey(const char* line) {
  char verb[16] = "";
  char first[16] = "";
  char second[160] = "";
  sscanf(line, "%15s %15s %159s", verb, first, second);
  const size_t one = strtoul(first, NULL, 10);
  const size_t two = strtoul(second, NULL, 10);
  TRY(open_device());
  if (strcmp(verb, "devices") == 0) return describe();
  if (strcmp(verb, "take") == 0) return take(first, two);
  if (strcmp(verb, "free") == 0) return free_all();
  if (strcmp(verb, "module") == 0) return load_module(one, two);
  if (strcmp(verb, "open") == 0) return open_handle(first, second);
  if (strcmp(verb, "reset") == 0) {
    block_count = 0;
    stream = NULL;
    return cuDevicePrimaryCtxReset(0);
  }
  if (block_count == 0) return CUDA_ERROR_NOT_READY;
  if (strcmp(verb, "give") == 0) return give(first);
  return strcmp(verb, "work") == 0 ? work(one, (long)two) : CUDA_ERROR_NOT_FOUND;
}

static void answer(const char* line) {
  values[0] = '\0';
  const CUresult result = obey(line);
  printf("%d%s\n", result, values);
  fflush(stdout);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) answer(argv[i]);
  for (char line[256]; argc == 1 && fgets(line, sizeof line, stdin) != NULL;) answer(line);
  return 0;
}
