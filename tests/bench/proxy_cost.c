/* What does a CUDA driver call cost through the libcuda.so.1 that this program is given?
 *
 *   proxy_cost [start] [launch] [state] [alloc] [copy] [infer]     (default: all of these)
 *   proxy_cost bulk     (the largest pinned copies alone)
 *
 * INFER_INPUT in the environment is the size of the inference step's upload.
 *
 * Prints one "name value unit" line per figure, the median of REPEATS batches. Batches are sized by
 * time, so a run takes about as long on any link, and end with a context sync, so work that a proxy
 * has merely queued is still paid for. Exits 1 on any failed call or wrong byte.
 */
#define _POSIX_C_SOURCE 200809L
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
  KiB = 1024,
  MiB = 1024 * KiB,
  REPEATS = 5,
  BURST = 10000,
  THREADS = 32,
  MAX_COPY = 64 * MiB,
  INFER_OUTPUT = 4 * 1000,
  INFER_LAUNCHES = 100,
};
static const double BATCH_SECONDS = 0.03;

/* add(data, n, value): if (threadIdx.x < n) data[threadIdx.x] += value; */
static const char PTX[] =
    ".version 7.0\n"
    ".target sm_75\n"
    ".address_size 64\n"
    ".visible .entry add(.param .u64 data, .param .u32 n, .param .u32 value)\n"
    "{\n"
    "  .reg .pred %p<2>;\n"
    "  .reg .b32 %r<6>;\n"
    "  .reg .b64 %rd<5>;\n"
    "  ld.param.u64 %rd1, [data];\n"
    "  ld.param.u32 %r1, [n];\n"
    "  ld.param.u32 %r2, [value];\n"
    "  mov.u32 %r3, %tid.x;\n"
    "  setp.ge.u32 %p1, %r3, %r1;\n"
    "  @%p1 bra DONE;\n"
    "  cvta.to.global.u64 %rd2, %rd1;\n"
    "  mul.wide.u32 %rd3, %r3, 4;\n"
    "  add.s64 %rd4, %rd2, %rd3;\n"
    "  ld.global.u32 %r4, [%rd4];\n"
    "  add.s32 %r5, %r4, %r2;\n"
    "  st.global.u32 [%rd4], %r5;\n"
    "DONE:\n"
    "  ret;\n"
    "}\n";

static CUdevice device;
static CUcontext context;
static CUstream stream;
static CUfunction kernel;
static CUdeviceptr counters; /* THREADS words; each launch adds 1 to each */
static CUdeviceptr buffer;   /* MAX_COPY bytes */
static uint32_t launches;
static double idle_sync_seconds;

/* ---- Checking, timing and reporting ---- */

#define CU(call) check_cuda(call, #call, __LINE__)
#define REQUIRE(condition) require(condition, #condition, __LINE__)

static void check_cuda(CUresult result, const char* call, int line) {
  if (result == CUDA_SUCCESS) return;
  fprintf(stderr, "proxy_cost.c:%d: %s returned %d\n", line, call, (int)result);
  exit(1);
}

static void require(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "proxy_cost.c:%d: not true: %s\n", line, condition);
  exit(1);
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static int compare_doubles(const void* a, const void* b) {
  double x = *(const double*)a, y = *(const double*)b;
  return (x > y) - (x < y);
}

static double median(double samples[REPEATS]) {
  qsort(samples, REPEATS, sizeof *samples, compare_doubles);
  return samples[REPEATS / 2];
}

static void report(const char* name, double value, const char* unit) {
  printf("%s %.6g %s\n", name, value, unit);
  fflush(stdout);
}

/* Seconds for n calls of op to finish, less the cost of the closing sync itself. */
static double time_batch(void (*op)(void), long n) {
  double start = now();
  for (long i = 0; i < n; i++) op();
  CU(cuCtxSynchronize());
  return now() - start - idle_sync_seconds;
}

static double seconds_per_call(void (*op)(void)) {
  double samples[REPEATS];
  long n = 1;
  time_batch(op, 1); /* warm up: first-use costs are not the steady state */
  while (time_batch(op, n) < BATCH_SECONDS) n *= 2;
  for (int r = 0; r < REPEATS; r++) samples[r] = time_batch(op, n) / (double)n;
  return median(samples);
}

static void report_latency(const char* name, void (*op)(void)) {
  report(name, seconds_per_call(op) * 1e6, "us");
}

/* Incompressible bytes (xorshift64), different on every call. size % 8 == 0. */
static void fill_random(char* bytes, size_t size) {
  static uint64_t x = 0x9e3779b97f4a7c15u;
  for (size_t i = 0; i < size; i += sizeof x) {
    x ^= x << 13;
    x ^= x >> 7;
    x ^= x << 17;
    memcpy(bytes + i, &x, sizeof x);
  }
}

static char* host_alloc(size_t size, int pinned) {
  void* p = NULL;
  if (pinned)
    CU(cuMemHostAlloc(&p, size, 0));
  else
    REQUIRE((p = malloc(size)) != NULL);
  return p;
}

static void host_free(void* p, int pinned) {
  if (pinned)
    CU(cuMemFreeHost(p));
  else
    free(p);
}

/* ---- start: from fork+exec to a current context ---- */

static void open_context(void) {
  CU(cuInit(0));
  CU(cuDeviceGet(&device, 0));
  CU(cuDevicePrimaryCtxRetain(&context, device));
  CU(cuCtxSetCurrent(context));
}

/* The child's half. Its last call needs the device, so a lazy connect counts. */
static int first_context_child(int fd) {
  size_t available, total;
  open_context();
  CU(cuMemGetInfo(&available, &total));
  double ready = now();
  REQUIRE(write(fd, &ready, sizeof ready) == sizeof ready);
  CU(cuDevicePrimaryCtxRelease(device));
  return 0;
}

static void bench_start(void) {
  double samples[REPEATS];
  for (int r = 0; r < REPEATS; r++) {
    int fds[2], status;
    char fd_text[16];
    REQUIRE(pipe(fds) == 0);
    snprintf(fd_text, sizeof fd_text, "%d", fds[1]);
    double ready, start = now();
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      execl("/proc/self/exe", "proxy_cost", "--first-context", fd_text, (char*)NULL);
      _exit(127);
    }
    close(fds[1]);
    REQUIRE(read(fds[0], &ready, sizeof ready) == sizeof ready);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    close(fds[0]);
    samples[r] = ready - start;
  }
  report("first_context", median(samples) * 1e3, "ms");
}

/* ---- launch ---- */

static void launch(void) {
  uint32_t n = THREADS, value = 1;
  void* params[] = {&counters, &n, &value};
  CU(cuLaunchKernel(kernel, 1, 1, 1, THREADS, 1, 1, 0, stream, params, NULL));
  launches++;
}

static void launch_and_sync(void) {
  launch();
  CU(cuStreamSynchronize(stream));
}

static void bench_launch(void) {
  report_latency("launch_sync", launch_and_sync);

  double client[REPEATS], total[REPEATS];
  for (int r = 0; r < REPEATS; r++) {
    double start = now();
    for (int i = 0; i < BURST; i++) launch();
    client[r] = (now() - start) / BURST;
    CU(cuStreamSynchronize(stream));
    total[r] = (now() - start) / BURST;
  }
  report("burst_launch_client", median(client) * 1e6, "us");
  report("burst_launch_total", median(total) * 1e6, "us");
}

/* Either every launch ran (a real device) or none did (a null driver). */
static void check_launches(void) {
  uint32_t words[THREADS];
  CU(cuMemcpyDtoH(words, counters, sizeof words));
  REQUIRE(words[0] == launches || words[0] == 0);
  for (int i = 1; i < THREADS; i++) REQUIRE(words[i] == words[0]);
  if (launches) report("kernels_executed", words[0] != 0, "bool");
}

/* ---- state: questions a client could answer without the server ---- */

static void ctx_get_current(void) {
  CUcontext c;
  CU(cuCtxGetCurrent(&c));
  REQUIRE(c == context);
}

static void ctx_set_current(void) { CU(cuCtxSetCurrent(context)); }

static void device_get_attribute(void) {
  int warp;
  CU(cuDeviceGetAttribute(&warp, CU_DEVICE_ATTRIBUTE_WARP_SIZE, device));
  REQUIRE(warp == 32);
}

static void pointer_get_attribute(void) {
  unsigned type;
  CU(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, buffer));
  REQUIRE(type == CU_MEMORYTYPE_DEVICE);
}

static void stream_is_capturing(void) {
  CUstreamCaptureStatus status;
  CU(cuStreamIsCapturing(stream, &status));
  REQUIRE(status == CU_STREAM_CAPTURE_STATUS_NONE);
}

static void bench_state(void) {
  report_latency("ctx_get_current", ctx_get_current);
  report_latency("ctx_set_current", ctx_set_current);
  report_latency("device_get_attribute", device_get_attribute);
  report_latency("pointer_get_attribute", pointer_get_attribute);
  report_latency("stream_is_capturing", stream_is_capturing);
}

/* ---- alloc ---- */

static void mem_alloc_free(void) {
  CUdeviceptr p;
  CU(cuMemAlloc(&p, MiB));
  CU(cuMemFree(p));
}

static void event_create_record_destroy(void) {
  CUevent event;
  CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  CU(cuEventRecord(event, stream));
  CU(cuEventDestroy(event));
}

static void bench_alloc(void) {
  report_latency("mem_alloc_free", mem_alloc_free);
  report_latency("event_create_record_destroy", event_create_record_destroy);
}

/* ---- copy: blocking copies; GB is 1e9 bytes ---- */

static struct {
  char *source, *destination;
  size_t size;
} copy;

static void copy_to_device(void) { CU(cuMemcpyHtoD(buffer, copy.source, copy.size)); }
static void copy_to_host(void) { CU(cuMemcpyDtoH(copy.destination, buffer, copy.size)); }

static void report_copy(const char* direction, int pinned, const char* size, void (*op)(void)) {
  char name[64];
  snprintf(name, sizeof name, "%s_%s_%s", direction, pinned ? "pinned" : "pageable", size);
  report(name, (double)copy.size / seconds_per_call(op) / 1e9, "GB/s");
}

static void bench_one_size(int pinned, const char* name, size_t bytes) {
  copy.size = bytes;
  copy.source = host_alloc(copy.size, pinned);
  copy.destination = host_alloc(copy.size, pinned);
  fill_random(copy.source, copy.size);
  report_copy("htod", pinned, name, copy_to_device);
  report_copy("dtoh", pinned, name, copy_to_host);
  REQUIRE(memcmp(copy.source, copy.destination, copy.size) == 0);
  host_free(copy.source, pinned);
  host_free(copy.destination, pinned);
}

static void bench_bulk(void) { bench_one_size(1, "64MiB", MAX_COPY); }

static void bench_copy(void) {
  for (int pinned = 0; pinned <= 1; pinned++) {
    bench_one_size(pinned, "4KiB", 4 * KiB);
    bench_one_size(pinned, "1MiB", MiB);
    bench_one_size(pinned, "64MiB", MAX_COPY);
  }
}

/* ---- infer: upload an input, run 100 kernels, download a result, wait ---- */

static struct {
  char* requests[2];    /* pageable, used in turn */
  char *input, *output; /* pinned */
  size_t size;
  unsigned turn;
} infer;

static void infer_step(void) {
  const size_t tail = infer.size - INFER_OUTPUT;
  CU(cuMemcpyHtoDAsync(buffer, infer.input, infer.size, stream));
  for (int i = 0; i < INFER_LAUNCHES; i++) launch();
  CU(cuMemcpyDtoHAsync(infer.output, buffer + tail, INFER_OUTPUT, stream));
  CU(cuStreamSynchronize(stream));
  REQUIRE(memcmp(infer.output, infer.input + tail, INFER_OUTPUT) == 0);
}

/* As a service would: write a new request into the pinned buffer first. This
 * is where a proxy that tracks writes to pinned pages pays for it. */
static void infer_step_new_input(void) {
  memcpy(infer.input, infer.requests[infer.turn++ % 2], infer.size);
  infer_step();
}

static void bench_infer(void) {
  const char* size = getenv("INFER_INPUT");
  infer.size = size != NULL ? strtoul(size, NULL, 10) : 600 * 1000;
  for (int i = 0; i < 2; i++) {
    infer.requests[i] = host_alloc(infer.size, 0);
    fill_random(infer.requests[i], infer.size);
  }
  infer.input = host_alloc(infer.size, 1);
  infer.output = host_alloc(INFER_OUTPUT, 1);
  report_latency("infer_step_new_input", infer_step_new_input);
  report_latency("infer_step_same_input", infer_step);
  host_free(infer.input, 1);
  host_free(infer.output, 1);
  for (int i = 0; i < 2; i++) host_free(infer.requests[i], 0);
}

/* ---- main ---- */

static void measure_idle_sync(void) {
  double samples[REPEATS];
  for (int r = 0; r < REPEATS; r++) {
    double start = now();
    CU(cuCtxSynchronize());
    samples[r] = now() - start;
  }
  idle_sync_seconds = median(samples);
}

static int selected(const char* group, int argc, char** argv) {
  for (int i = 1; i < argc; i++)
    if (strcmp(argv[i], group) == 0) return 1;
  return argc == 1 && strcmp(group, "bulk") != 0;
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } groups[] = {{"launch", bench_launch}, {"state", bench_state}, {"alloc", bench_alloc},
                {"copy", bench_copy},     {"bulk", bench_bulk},   {"infer", bench_infer}};
  const int group_count = sizeof groups / sizeof *groups;

  if (argc == 3 && strcmp(argv[1], "--first-context") == 0)
    return first_context_child(atoi(argv[2]));

  int known = selected("start", argc, argv);
  for (int g = 0; g < group_count; g++) known += selected(groups[g].name, argc, argv);
  if (known < argc - 1) {
    fprintf(stderr, "usage: %s [start] [launch] [state] [alloc] [copy] [infer] [bulk]\n", argv[0]);
    return 2;
  }

  /* Every batch is to end with a round trip, which its time then leaves out. */
  setenv("RGPU_NO_SHORTCUT", "idle", 0);
  if (selected("start", argc, argv)) bench_start(); /* forks, so before cuInit */

  CUmodule module;
  const uint32_t zeros[THREADS] = {0};
  open_context();
  CU(cuModuleLoadData(&module, PTX));
  CU(cuModuleGetFunction(&kernel, module, "add"));
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CU(cuMemAlloc(&buffer, MAX_COPY));
  CU(cuMemAlloc(&counters, sizeof zeros));
  CU(cuMemcpyHtoD(counters, zeros, sizeof zeros));
  measure_idle_sync();

  for (int g = 0; g < group_count; g++)
    if (selected(groups[g].name, argc, argv)) groups[g].run();
  check_launches();

  CU(cuMemFree(counters));
  CU(cuMemFree(buffer));
  CU(cuStreamDestroy(stream));
  CU(cuModuleUnload(module));
  CU(cuDevicePrimaryCtxRelease(device));
  return 0;
}
