/* Pinned memory that changes hands, on links that make a region of it. */

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../harness.h"

static const size_t SIZE = MIB + 12 * KIB + 4;

static char* map_at(char* place, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place != NULL ? MAP_FIXED : 0);
  char* memory = mmap(place, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

/* Each child scribbles on what it has inherited. The second also uses CUDA for itself. */
CASE(forks_during_copies) {
  start();
  const CUdeviceptr device = device_zeros(SIZE);
  char *pinned = pinned_zeros(SIZE), *registered = map_at(NULL, SIZE), *back = map_at(NULL, SIZE);
  CU(cuMemHostRegister(registered, SIZE, 0));
  for (unsigned round = 0; round < 2; round++) {
    int status = 0;
    memset(pinned, 7, SIZE);
    CU(cuMemcpyHtoDAsync(device, pinned, SIZE, NULL));
    const pid_t child = fork();
    if (child == 0) {
      CHECK(pinned[SIZE - 1] == 7);
      memset(pinned, 9, SIZE);
      memset(registered, 9, SIZE);
      EXPECT(CUDA_ERROR_NOT_INITIALIZED, cuMemFreeHost(pinned));
      if (round == 1) {
        start();
        check_copies_of(pinned_zeros(SIZE), device_zeros(SIZE), SIZE, 1);
      }
      _exit(0);
    }
    check_copies_of(registered, device_zeros(SIZE), SIZE, round);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CU(cuMemcpyDtoH(back, device, SIZE));
    CHECK(back[0] == 7 && back[SIZE - 1] == 7 && memcmp(back, pinned, SIZE) == 0);
    check_copies_of(pinned, device, SIZE, round);
  }
}

static bool is_all(const char* memory, size_t size, char value) {
  return memory[0] == value && memcmp(memory, memory + 1, size - 1) == 0;
}

/* Forks a child that waits until its parent has closed the gate, and then looks at the memory. */
static pid_t fork_to_look(const int gate[2], const char* memory, size_t size, char value) {
  const pid_t child = fork();
  if (child != 0) return child;
  char none = 0;
  close(gate[1]);
  _exit(read(gate[0], &none, 1) == 0 && is_all(memory, size, value) ? 0 : 1);
}

static int status_of(pid_t child) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

CASE(forked_children_keep_the_bytes_of_their_fork) {
  int gate[2];
  start();
  CHECK(pipe(gate) == 0);
  const CUdeviceptr device = device_zeros(SIZE);
  char* pinned = memset(pinned_zeros(SIZE), 1, SIZE);
  const pid_t before_write = fork_to_look(gate, pinned, SIZE, 1);
  memset(pinned, 2, SIZE);
  const pid_t before_download = fork_to_look(gate, pinned, SIZE, 2);
  CU(cuMemcpyDtoH(pinned, device, SIZE));
  const pid_t of_zeros = fork_to_look(gate, pinned, SIZE, 0);
  memset(pinned, 3, SIZE);
  const pid_t before_free = fork_to_look(gate, pinned, SIZE, 3);
  check_copies_of(pinned, device, SIZE, 1);
  CU(cuMemFreeHost(pinned));
  close(gate[1]);
  CHECK(status_of(before_write) == 0 && status_of(before_download) == 0);
  CHECK(status_of(of_zeros) == 0 && status_of(before_free) == 0);
}

static size_t kib_of(pid_t process, const char* file, const char* label) {
  char line[256];
  size_t kib = 0;
  snprintf(line, sizeof line, "/proc/%d/%s", process, file);
  FILE* figures = fopen(line, "r");
  while (fgets(line, sizeof line, figures) != NULL) {
    if (strncmp(line, label, strlen(label)) == 0) kib = strtoul(line + strlen(label), NULL, 10);
  }
  fclose(figures);
  return kib;
}

/* As a data loader does. The parent gives its own copy back once it has gone on with its work. */
CASE(forked_children_share_one_copy) {
  const size_t size = 64 * MIB;
  int gate[2];
  pid_t children[4];
  start();
  CHECK(pipe(gate) == 0);
  const CUdeviceptr device = device_zeros(SIZE);
  char* pinned = memset(pinned_zeros(size), 1, size);
  const size_t before = kib_of(getpid(), "status", "RssAnon:");
  for (size_t i = 0; i < COUNT(children); i++) children[i] = fork_to_look(gate, pinned, size, 1);
  CHECK(kib_of(children[0], "smaps_rollup", "Private_Dirty:") * KIB < size / 2);
  close(gate[1]);
  for (size_t i = 0; i < COUNT(children); i++) CHECK(status_of(children[i]) == 0);
  sleep_ms(1100);
  CU(cuMemcpyHtoD(device, pinned, SIZE));
  CHECK(kib_of(getpid(), "status", "RssAnon:") * KIB < before * KIB + size / 2);
}

CASE(forks_without_room_for_a_copy) {
  const size_t size = 256 * MIB;
  int gate[2];
  start();
  CHECK(pipe(gate) == 0);
  char *small = memset(pinned_zeros(SIZE), 1, SIZE), *large = NULL;
  CU(cuMemAllocHost((void**)&large, size));
  const struct rlimit limit = {kib_of(getpid(), "status", "VmSize:") * KIB + size / 2,
                               RLIM_INFINITY};
  const struct rlimit no_core = {0, 0};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0 && setrlimit(RLIMIT_CORE, &no_core) == 0);
  const pid_t served = fork_to_look(gate, small, SIZE, 1);
  const pid_t refused = fork_to_look(gate, large, size, 0);
  close(gate[1]);
  CHECK(status_of(served) == 0 && WTERMSIG(status_of(refused)) == SIGSEGV);
}

/* The next mapping tends to get the address of the last. */
CASE(replaces_pinned_memory) {
  start();
  const CUdeviceptr device = device_zeros(SIZE);
  for (unsigned round = 0; round < 2; round++) {
    char* pinned = pinned_zeros(SIZE);
    check_copies_of(pinned, device, SIZE, round);
    memset(pinned, 3, SIZE);
    CU(cuMemcpyHtoDAsync(device, pinned, SIZE, NULL));
    CU(cuMemFreeHost(pinned));
    CHECK(read_word(device + SIZE - 4) == 0x03030303);

    char* own = map_at(NULL, SIZE);
    check_copies_of(own, device, SIZE, round + 10);
    CU(cuMemHostRegister(own, SIZE, 0));
    check_copies_of(own, device, SIZE, round + 20);
    CU(cuMemHostUnregister(own));
    CHECK(munmap(own, SIZE) == 0);
  }
}

/* NVIDIA's driver would go on using the old pages. */
CASE(remaps_registered_memory) {
  start();
  const CUdeviceptr device = device_zeros(SIZE);
  const size_t replaced[][2] = {{0, SIZE}, {512 * KIB, 4 * KIB}};
  for (size_t i = 0; i < COUNT(replaced); i++) {
    char* own = map_at(NULL, SIZE);
    CU(cuMemHostRegister(own, SIZE, 0));
    check_copies_of(own, device, SIZE, 1);
    map_at(own + replaced[i][0], replaced[i][1]);
    check_copies_of(own, device, SIZE, 2);
    CU(cuMemHostUnregister(own));
  }
}

/* The calls are raw ones, because sanitizers turn mlock into nothing. */
CASE(replaces_and_locks_registered_memory) {
  enum { MAPPED_ANEW, DISCARDED, FILE_CUT, WAYS };
  start();
  const CUdeviceptr device = device_zeros(SIZE);
  const int file = (int)syscall(SYS_memfd_create, "registered", 0);
  CHECK(ftruncate(file, (off_t)SIZE) == 0);
  for (int way = 0; way < WAYS; way++) {
    char* own = way == FILE_CUT ? mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                                : map_at(NULL, SIZE);
    CU(cuMemHostRegister(own, SIZE, 0));
    check_copies_of(own, device, SIZE, 1);
    CHECK(syscall(SYS_munlock, own, SIZE) == 0);
    if (way == MAPPED_ANEW) map_at(own, SIZE);
    if (way == DISCARDED) CHECK(madvise(own, SIZE, MADV_DONTNEED) == 0);
    if (way == FILE_CUT) CHECK(ftruncate(file, 0) == 0 && ftruncate(file, (off_t)SIZE) == 0);
    CHECK(syscall(SYS_mlock, own, SIZE) == 0);
    check_copies_of(own, device, SIZE, 2);
    CU(cuMemHostUnregister(own));
  }
}

CASE(destroys_a_context_with_regions) {
  CUcontext own = NULL;
  start();
  const CUdeviceptr device = device_zeros(SIZE);
  CU(cuCtxCreate(&own, NULL, 0, 0));
  char* pinned = memset(pinned_zeros(SIZE), 5, SIZE);
  check_copies_of(pinned_zeros(SIZE), device_zeros(SIZE), SIZE, 1);
  CU(cuCtxSetCurrent(context));
  launch_linger(NULL, 200);
  CU(cuMemcpyHtoDAsync(device, pinned, SIZE, NULL));
  CU(cuCtxDestroy(own));
  CHECK(read_word(device + SIZE - 4) == 0x05050505);
  check_copies_of(pinned_zeros(SIZE), device, SIZE, 2);
}

/* Copies NUMBER MiB, each way and from each kind of memory. */
CASE(copies_mib) {
  const size_t size = number * MIB;
  start();
  check_copies_of(pinned_zeros(size), device_zeros(size), size, 1);
}

/* Copies until the test cuts the link. Every copy that succeeds must be right. */
CASE(copies_until_the_link_drops) {
  const size_t size = 8 * MIB;
  CUresult result = CUDA_SUCCESS;
  start();
  const CUdeviceptr device = device_zeros(size);
  char *source = pinned_zeros(size), *back = pinned_zeros(size);
  for (int round = 1; result == CUDA_SUCCESS; round++) {
    memset(source, round, size);
    result = cuMemcpyHtoD(device, source, size);
    if (result == CUDA_SUCCESS) result = cuMemcpyDtoH(back, device, size);
    CHECK(result != CUDA_SUCCESS || memcmp(source, back, size) == 0);
    if (round == 1) pause_for_test();
  }
  CHECK(result == CUDA_ERROR_DEVICE_UNAVAILABLE);
}

/* For GPUDirect. NUMBER allocations in turn, each larger than a window, copied to an idle stream
 * and to a busy one. */
CASE(copies_to_idle_and_busy_streams) {
  const size_t size = 2 * MIB, offset = 31 * MIB + 4;
  start();
  unsigned *source = pinned_zeros(size), *back = pinned_zeros(size);
  for (unsigned round = 0; round < number; round++) {
    CUdeviceptr base = 0;
    CU(cuMemAlloc(&base, offset + size));
    for (unsigned again = 0; again < 2; again++) {
      fill(source, size, round + again);
      CU(cuMemcpyHtoD(base + offset, source, size));
      launch_add(NULL, base + offset, 1, 1);
      CU(cuMemcpyDtoH(back, base + offset, size));
      CHECK(back[0] == source[0] + 1 && memcmp(source + 1, back + 1, size - 4) == 0);
    }
    /* Each copy must wait for the kernel before it, in the legacy stream. */
    CUstream blocking = new_stream(0);
    launch_linger(NULL, 500);
    launch_add(NULL, base + offset, 1, 1);
    CU(cuMemcpyDtoHAsync(back, base + offset, size, blocking));
    launch_linger(NULL, 500);
    CU(cuMemcpyHtoDAsync(base + offset, source, size, blocking));
    CU(cuStreamSynchronize(blocking));
    CHECK(back[0] == source[0] + 2 && read_word(base + offset) == source[0]);
    CU(cuMemFree(base));
  }
  CU(cuCtxSynchronize());
}

CASE(idles) {
  start();
  check_copies_of(pinned_zeros(SIZE), device_zeros(SIZE), SIZE, 1);
  sleep_ms(number);
}

CASE(copies_from_nowhere) {
  start();
  const CUdeviceptr device = device_zeros(SIZE);
  char* gone = map_at(NULL, 3 * SIZE);
  CHECK(munmap(gone + 512 * KIB, 4 * KIB) == 0);
  EXPECT(CUDA_ERROR_DEVICE_UNAVAILABLE,
         number ? cuMemcpyDtoH(gone, device, SIZE) : cuMemcpyHtoD(device, gone, SIZE));
}
