/* A seeded random program of the calls that the client checks, answers or defers by itself, valid
 * and not. NUMBER is the seed. It prints a digest of each kind's codes and figures, and checks one
 * word that all its work folds into. */

#include "random.h"

enum { TURNS = 1500, LANES = 3, MARKS = 6, BLOCKS = 8, PAGES = 12 };
enum { LAUNCH, UPLOAD, POOL, MAPPING, CAPTURE, SORTS };

static struct memory dice;
static CUstream lanes[LANES], lane;
static CUevent marks[MARKS], baton;
static long recorded[MARKS], turn; /* when each mark was last recorded, or 0 */
static long known_done;            /* all up to this turn */
static CUdeviceptr total, blocks[BLOCKS];
static unsigned model;
static uint64_t digests[SORTS];

static unsigned pick(unsigned below) { return draw(&dice, below); }

static CUresult note(int sort, CUresult result) {
  digests[sort] = digests[sort] * 1000003 + result + 1;
  return result;
}

static void fold_in(CUstream stream, unsigned value) {
  launch_fold(stream, total, value);
  model = model * 31 + value;
}

static void launch_any_shape(void) {
  static const unsigned sides[] = {1, 1, 1, 2, 3, 32, 64, 65, 1024, 1025, 0};
  const unsigned x = sides[pick(COUNT(sides))], y = sides[pick(5)], z = sides[pick(8)];
  const unsigned shared = pick(4) == 0 ? pick(64 * KIB) : 0, none = 0;
  CUfunction add = kernel("add");
  if (pick(8) == 0)
    CU(cuFuncSetAttribute(add, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                          (int)pick(48 * KIB)));
  note(LAUNCH, cuLaunchKernel(add, pick(3), 1, 1, x, y, z, shared, lane,
                              (void*[]){&total, (void*)&none, (void*)&none}, NULL));
}

/* The program's work has one order, so an event that is done shows all earlier ones to be. */
static void use_events(void) {
  const unsigned one = pick(MARKS), other = pick(MARKS);
  float milliseconds = 0;
  if (pick(2)) {
    CU(cuEventRecord(marks[one], lane));
    recorded[one] = turn;
    return;
  }
  CUresult result = cuEventQuery(marks[one]);
  CHECK(result == CUDA_SUCCESS || (result == CUDA_ERROR_NOT_READY && recorded[one] > known_done));
  while (result == CUDA_ERROR_NOT_READY) result = cuEventQuery(marks[one]);
  CU(result);
  if (recorded[one] > known_done) known_done = recorded[one];
  if (recorded[other] > known_done) return;
  const bool has_times = one != 0 && other != 0 && recorded[one] != 0 && recorded[other] != 0;
  EXPECT(has_times ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE,
         cuEventElapsedTime(&milliseconds, marks[other], marks[one]));
  CHECK(recorded[other] <= recorded[one] ? milliseconds >= 0 : milliseconds <= 0);
}

/* The copy waits for the legacy stream, and its source is free when it returns. */
static void upload_blocking(void) {
  unsigned words[2] = {pick(1000), 0};
  follow(NULL, lane);
  lane = NULL;
  if (note(UPLOAD, cuMemcpyHtoD(total, words, pick(8) == 0 ? 8 : 4)) != CUDA_SUCCESS) return;
  model = words[0];
  poke(words, 0);
  known_done = turn;
}

static void use_pool(void) {
  CUdeviceptr* block = &blocks[pick(BLOCKS)];
  CUmemoryPool pool = NULL;
  cuuint64_t figure = pick(2) ? UINT64_MAX : 0;
  CU(cuDeviceGetMemPool(&pool, 0));
  if (pick(16) == 0) CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &figure));
  if (pick(16) == 0) {
    CU(cuMemPoolGetAttribute(
        pool, pick(2) ? CU_MEMPOOL_ATTR_USED_MEM_HIGH : CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &figure));
    note(POOL, (CUresult)(figure / KIB));
  }
  if (*block != 0) {
    CU(cuMemFreeAsync(*block, lane));
    *block = 0;
    return;
  }
  const size_t size = (1 + pick(3)) * KIB;
  CU(cuMemAllocAsync(block, size, lane));
  CU(cuMemcpyDtoDAsync(*block + size - 4, total, 4, lane));
  launch_fold(lane, total, 1);
  CU(cuMemcpyDtoDAsync(total, *block + size - 4, 4, lane));
}

static void grow_a_range(void) {
  const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const unsigned count = 1 + pick(PAGES);
  CUmemGenericAllocationHandle handles[PAGES];
  bool is_mapped[PAGES] = {false};
  CUdeviceptr range = 0;
  size_t page = 0;
  CU(cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CU(cuMemAddressReserve(&range, count * page, 0, 0, 0));
  for (unsigned i = 0; i < count; i++) CU(cuMemCreate(&handles[i], page, &properties, 0));
  for (unsigned i = 0; i < count; i++) {
    const unsigned place = pick(count);
    const size_t skew = pick(8) == 0 ? 4 * KIB : 0;
    if (note(MAPPING, cuMemMap(range + place * page + skew, page, 0, handles[i], 0)) ==
        CUDA_SUCCESS)
      is_mapped[place] = true;
  }
  for (unsigned i = 0; i < count; i++) {
    if (is_mapped[i]) CU(cuMemUnmap(range + i * page, page));
    CU(cuMemRelease(handles[i]));
  }
  CU(cuMemAddressFree(range, count * page));
}

static void capture_something(void) {
  CUstream origin = lanes[1], side = lanes[2];
  CUgraph graph = NULL;
  unsigned value = pick(1000);
  const unsigned way = pick(6);
  begin_capture(origin);
  launch_fold(origin, total, value);
  if (way == 1 || way == 2) {
    follow(side, origin);
    note(CAPTURE, (CUresult)capture_status(side));
    launch_add(side, total, 1, 0);
  }
  if (way == 1) follow(origin, side);
  if (way == 3) note(CAPTURE, cuStreamQuery(origin));
  if (way == 4) note(CAPTURE, cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
  note(CAPTURE, (CUresult)capture_status(origin));
  const CUresult ended = note(CAPTURE, cuStreamEndCapture(origin, &graph));
  CHECK(capture_status(origin) == CU_STREAM_CAPTURE_STATUS_NONE &&
        capture_status(side) == CU_STREAM_CAPTURE_STATUS_NONE);
  if (ended != CUDA_SUCCESS) return;
  CUgraphExec exec = instantiate(graph);
  CU(cuGraphDestroy(graph));
  CU(cuGraphLaunch(exec, lane));
  CU(cuGraphExecDestroy(exec));
  model = model * 31 + value;
}

static void wait_and_look(void) {
  unsigned seen = 0;
  for (unsigned left = 1 + pick(2); left != 0; left--)
    CU(pick(2) ? cuStreamSynchronize(lane) : cuCtxSynchronize());
  known_done = turn;
  CU(cuStreamQuery(lane));
  /* This stream follows no other, so only the wait orders the copy. */
  CU(cuMemcpyDtoHAsync(&seen, total, sizeof seen, lanes[2]));
  CHECK(seen == model);
}

CASE(random_shortcuts_change_no_result) {
  static void (*const moves[])(void) = {
      launch_any_shape, launch_any_shape, use_events, use_events, use_events,        use_events,
      upload_blocking,  use_pool,         use_pool,   use_pool,   capture_something, wait_and_look};
  start();
  dice.state = (number + 1) * 0x9E3779B97F4A7C15U;
  total = device_zeros(4);
  baton = new_event(CU_EVENT_DISABLE_TIMING);
  for (int i = 1; i < LANES; i++) lanes[i] = new_stream(i == 2 ? CU_STREAM_NON_BLOCKING : 0);
  for (int i = 0; i < MARKS; i++) marks[i] = new_event(i == 0 ? CU_EVENT_DISABLE_TIMING : 0);
  for (turn = 1; turn <= TURNS; turn++) {
    if (pick(4) == 0) {
      CU(cuEventRecord(baton, lane));
      CU(cuStreamWaitEvent(lane = lanes[pick(LANES)], baton, 0));
    }
    if (pick(2)) fold_in(lane, pick(1000));
    (pick(100) == 0 ? grow_a_range : moves[pick(COUNT(moves))])();
  }
  wait_and_look();
  OBSERVE(model);
  OBSERVE(digests[LAUNCH]);
  OBSERVE(digests[UPLOAD]);
  OBSERVE(digests[POOL]);
  OBSERVE(digests[MAPPING]);
  OBSERVE(digests[CAPTURE]);
}
