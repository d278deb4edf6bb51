#include "harness.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <time.h>

enum { MAX_CASES = 128, MAX_GATES = 8, MAX_FAILURES = 12 };

static struct {
  const char* name;
  void (*run)(void);
} cases[MAX_CASES];
static int case_count;
static _Atomic bool wrong_error;

long number;
CUcontext context;
CUmodule module;
static CUfunction add, fold, linger;

void add_case(const char* name, void (*run)(void)) {
  CHECK(case_count < MAX_CASES);
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

void fail(const char* file, int line, const char* what, int result) {
  static _Atomic int failures;
  const bool goes_on = getenv("RGPU_TEST_GO_ON") != NULL && ++failures < MAX_FAILURES;
  fprintf(goes_on ? stdout : stderr, "FAILED at %s:%d: %s (%d)\n", basename(file), line, what,
          result);
  fflush(stdout);
  wrong_error = true;
  if (!goes_on) _exit(1);
}

void expect(const char* file, int line, const char* call, CUresult wanted, CUresult got) {
  if (got == wanted) return;
  if (wanted == CUDA_SUCCESS) {
    fail(file, line, call, got);
  } else {
    printf("FAILED at %s:%d: %s -> %d, not %d\n", basename(file), line, call, got, wanted);
    wrong_error = true;
  }
}

void rejected(const char* file, int line, const char* call, CUresult got) {
  if (got == CUDA_SUCCESS) fail(file, line, call, got);
  printf("%s -> %d\n", call, got);
}

void fact(const char* format, ...) {
  char line[1024];
  va_list values;
  va_start(values, format);
  vsnprintf(line, sizeof line, format, values);
  va_end(values);
  for (char* end = line; (end = strchr(end, '\n')) != NULL;) *end = ' ';
  printf("fact: %s\n", line);
}

bool is_cpu_device(void) {
  char name[256] = "";
  CU(cuDeviceGetName(name, sizeof name, 0));
  return strstr(name, "CPU device") != NULL;
}

const char* beside_program(const char* name) {
  static _Thread_local char path[PATH_MAX];
  const ssize_t length = readlink("/proc/self/exe", path, sizeof path / 2);
  CHECK(length > 0);
  path[length] = '\0';
  snprintf(strrchr(path, '/'), sizeof path / 2, "/%s", name);
  return path;
}

char* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL && fseek(file, 0, SEEK_END) == 0);
  *size = ftell(file);
  CHECK(fseek(file, 0, SEEK_SET) == 0);
  char* contents = calloc(*size + 1, 1);
  CHECK(contents != NULL && fread(contents, 1, *size, file) == *size);
  fclose(file);
  return contents;
}

void start(void) {
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  module = module_of("kernels");
  add = kernel("add");
  fold = kernel("fold");
  linger = kernel("linger");
}

CUfunction kernel(const char* name) {
  CUfunction function = NULL;
  CU(cuModuleGetFunction(&function, module, name));
  return function;
}

CUmodule module_of(const char* file) {
  char name[64];
  snprintf(name, sizeof name, "%s.ptx", file);
  CUmodule loaded = NULL;
  CU(cuModuleLoad(&loaded, beside_program(name)));
  return loaded;
}

CUfunction kernel_in(const char* file, const char* name) {
  CUfunction function = NULL;
  CU(cuModuleGetFunction(&function, module_of(file), name));
  return function;
}

CUstream new_stream(unsigned flags) {
  CUstream stream = NULL;
  CU(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent new_event(unsigned flags) {
  CUevent event = NULL;
  CU(cuEventCreate(&event, flags));
  return event;
}

CUdeviceptr device_zeros(size_t size) {
  CUdeviceptr address = 0;
  CU(cuMemAlloc(&address, size));
  CU(cuMemsetD8(address, 0, size));
  CU(cuStreamSynchronize(NULL));
  return address;
}

void* pinned_zeros(size_t size) {
  void* memory = NULL;
  CU(cuMemHostAlloc(&memory, size, 0));
  return memset(memory, 0, size);
}

unsigned read_word(CUdeviceptr address) {
  unsigned word = 0;
  CU(cuMemcpyDtoH(&word, address, sizeof word));
  return word;
}

void launch_add(CUstream stream, CUdeviceptr data, unsigned count, unsigned value) {
  void* parameters[] = {&data, &count, &value};
  CU(cuLaunchKernel(add, (count + 31) / 32, 1, 1, 32, 1, 1, 0, stream, parameters, NULL));
}

void launch_fold(CUstream stream, CUdeviceptr word, unsigned value) {
  void* parameters[] = {&word, &value};
  CU(cuLaunchKernel(fold, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

void launch_linger(CUstream stream, unsigned milliseconds) {
  void* parameters[] = {&milliseconds};
  CU(cuLaunchKernel(linger, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

void fill(void* bytes, size_t size, unsigned seed) {
  uint64_t state = seed;
  for (size_t i = 0; i < size; i += sizeof state) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    memcpy((char*)bytes + i, &state, size - i < sizeof state ? size - i : sizeof state);
  }
}

void check_copies_with(void* pageable, void* host, CUdeviceptr device, size_t size, unsigned seed) {
  fill(host, size, seed);
  CU(cuMemcpyHtoDAsync(device, host, size, NULL));
  CU(cuMemcpyDtoH(pageable, device, size));
  CHECK(memcmp(host, pageable, size) == 0);
  fill(pageable, size, ~seed);
  CU(cuMemcpyHtoD(device, pageable, size));
  CU(cuMemcpyDtoHAsync(host, device, size, NULL));
  CU(cuStreamSynchronize(NULL));
  CHECK(memcmp(host, pageable, size) == 0);
}

void check_copies_of(void* host, CUdeviceptr device, size_t size, unsigned seed) {
  void* pageable = malloc(size);
  CHECK(pageable != NULL);
  check_copies_with(pageable, host, device, size, seed);
  free(pageable);
}

void sleep_ms(unsigned milliseconds) {
  struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  while (nanosleep(&left, &left) != 0) continue;
}

struct job {
  void (*run)(void*);
  void* argument;
  sem_t* ready;
};

static void* run_job(void* registered) {
  const struct job job = *(struct job*)registered;
  CU(cuCtxSetCurrent(context));
  sem_post(job.ready);
  job.run(job.argument);
  return NULL;
}

pthread_t in_thread(void (*run)(void*), void* argument) {
  sem_t ready;
  sem_init(&ready, 0, 0);
  struct job job = {run, argument, &ready};
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_job, &job) == 0);
  while (sem_wait(&ready) != 0) continue;
  sem_destroy(&ready);
  return thread;
}

void join(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

static void wait_at_gate(void* gate) {
  while (sem_wait(gate) != 0) CHECK(errno == EINTR);
}

sem_t* close_gate(CUstream stream) {
  static sem_t gates[MAX_GATES];
  static int used;
  CHECK(used < MAX_GATES);
  sem_t* gate = &gates[used++];
  sem_init(gate, 0, 0);
  CU(cuLaunchHostFunc(stream, wait_at_gate, gate));
  return gate;
}

void open_gate(sem_t* gate) { sem_post(gate); }

void pause_for_test(void) {
  puts("ready");
  fflush(stdout);
  for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}

int main(int argc, char** argv) {
  const bool list = argc == 2 && strcmp(argv[1], "--list") == 0;
  setvbuf(stdout, NULL, _IOLBF, 0);
  number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
  for (int i = 0; i < case_count; i++) {
    if (list) puts(cases[i].name);
    if (argc > 1 && strcmp(argv[1], cases[i].name) == 0) {
      cases[i].run();
      if (!wrong_error) puts("passed");
      return wrong_error;
    }
  }
  if (!list) fprintf(stderr, "usage: %s --list | CASE [NUMBER]\n", argv[0]);
  return list ? 0 : 2;
}

__attribute__((no_sanitize("thread"))) unsigned peek(const unsigned* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

__attribute__((no_sanitize("thread"))) void poke(unsigned* word, unsigned value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
