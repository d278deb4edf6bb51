/* What mapped and managed memory cost, and that the ways to make it cheap lose no write. */

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../harness.h"

#define ADDRESS(pointer) ((CUdeviceptr)(uintptr_t)(pointer))

enum { PAGE = 4096, PAGE_WORDS = PAGE / 4 };
enum kind { MANAGED, MAPPED, REGISTERED, REGISTERED_SHARED };

/* Host and device have it at the same address, or else at `device`. */
static unsigned* memory_of(enum kind kind, size_t size, CUdeviceptr* device) {
  void* host = NULL;
  if (kind == MANAGED) {
    CU(cuMemAllocManaged(device, size, CU_MEM_ATTACH_GLOBAL));
    return (unsigned*)*device;
  }
  if (kind == MAPPED) {
    CU(cuMemHostAlloc(&host, size, CU_MEMHOSTALLOC_DEVICEMAP));
  } else {
    const int sharing = kind == REGISTERED ? MAP_PRIVATE : MAP_SHARED;
    char* pages = mmap(NULL, size + PAGE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    host = pages + 64;
    CU(cuMemHostRegister(host, size, CU_MEMHOSTREGISTER_DEVICEMAP));
  }
  CU(cuMemHostGetDevicePointer(device, host, 0));
  return host;
}

static void free_memory(enum kind kind, void* host) {
  CU(kind == MANAGED ? cuMemFree(ADDRESS(host)) : cuMemFreeHost(host));
}

/* As Docker's default profile does. */
static void forbid_userfaultfd(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) == 0);
}

/* NUMBER launches and a wait, after one of each has sent the memory. */
static void launch_beside(enum kind kind, size_t size) {
  CUdeviceptr device = 0;
  start();
  const CUdeviceptr counter = device_zeros(4);
  memset(memory_of(kind, size, &device), 1, size);
  launch_add(NULL, counter, 1, 1);
  CU(cuCtxSynchronize());
  for (long i = 0; i < number; i++) launch_add(NULL, counter, 1, 1);
  CU(cuCtxSynchronize());
}

CASE(launches_beside_managed_memory) { launch_beside(MANAGED, 128 * MIB); }
CASE(launches_beside_mapped_memory) { launch_beside(MAPPED, 128 * MIB); }
CASE(launches_beside_registered_memory) { launch_beside(REGISTERED, 16 * MIB); }

CASE(launches_beside_untracked_memory) {
  forbid_userfaultfd();
  launch_beside(MANAGED, 4 * MIB);
}

/* The kernel must see the word that the host has just written. */
static void check_word(unsigned* host, CUdeviceptr device, size_t at, unsigned value) {
  launch_add(NULL, device + 4 * at, 1, 1);
  CU(cuCtxSynchronize());
  CHECK(host[at] == value + 1);
}

static void write_in_every_way(enum kind kind) {
  enum { WORDS = MIB, TOO_MANY_TO_LEAVE_LISTED = MIB / 4 };
  CUdeviceptr device = 0;
  unsigned* host = memory_of(kind, 4 * WORDS, &device);
  const CUdeviceptr counter = device_zeros(4);
  const size_t places[] = {0, 1, PAGE_WORDS - 1, PAGE_WORDS, WORDS / 2, WORDS - 1};
  int ends[2];
  CHECK(pipe(ends) == 0);
  for (unsigned round = 1; round <= 3 * COUNT(places); round++) {
    const size_t at = places[round % COUNT(places)];
    const unsigned value = round * 100;
    memset(host, (int)round, 4 * TOO_MANY_TO_LEAVE_LISTED);
    launch_add(NULL, counter, 1, 1);
    if (round <= COUNT(places)) {
      host[at] = value;
    } else if (round <= 2 * COUNT(places)) {
      CHECK(write(ends[1], &value, 4) == 4 && read(ends[0], host + at, 4) == 4);
    } else {
      const pid_t child = fork();
      if (child == 0) {
        if (kind == REGISTERED_SHARED) host[at] = value;
        _exit(0);
      }
      CHECK(waitpid(child, NULL, 0) == child);
      if (kind != REGISTERED_SHARED) host[at] = value;
    }
    check_word(host, device, at, value);
  }
}

static void write_every_kind(void) {
  start();
  for (int kind = MANAGED; kind <= REGISTERED_SHARED; kind++) write_in_every_way(kind);
}

CASE(a_write_between_two_launches_arrives) { write_every_kind(); }

CASE(a_write_between_two_launches_arrives_untracked) {
  forbid_userfaultfd();
  write_every_kind();
}

static void fill_and_check_own_memory(void* seed) {
  enum { WORDS = MIB };
  for (unsigned round = 0; round < 6; round++) {
    CUdeviceptr device = 0;
    const unsigned value = (unsigned)(uintptr_t)seed + round;
    const enum kind kind = round % 2 ? MANAGED : MAPPED;
    unsigned* host = memory_of(kind, 4 * WORDS, &device);
    for (unsigned i = 0; i < WORDS; i++) host[i] = value;
    check_word(host, device, WORDS - 1, value);
    free_memory(kind, host);
  }
}

/* One thread's launch sends the others' memory too, while they free it. */
CASE(threads_send_and_free_host_memory) {
  pthread_t threads[3];
  start();
  for (uintptr_t i = 0; i < COUNT(threads); i++)
    threads[i] = in_thread(fill_and_check_own_memory, (void*)(1000 * (i + 1)));
  for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
}

static void allocate_many(enum kind kind) {
  CUdeviceptr device = 0;
  unsigned** all = calloc(number, sizeof *all);
  start();
  for (long i = 0; i < number; i++) *(all[i] = memory_of(kind, 256, &device)) = 7;
  if (number != 0) check_word(all[number - 1], device, 0, 7);
  for (long i = 0; i < number; i++) free_memory(kind, all[i]);
  free(all);
}

CASE(many_managed_allocations) { allocate_many(MANAGED); }
CASE(many_mapped_allocations) { allocate_many(MAPPED); }

CASE(a_free_among_frees_still_shows_new_work) {
  CUdeviceptr device = 0, unused = 0;
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  for (int kind = MANAGED; kind <= MAPPED; kind++) {
    unsigned *result = memory_of(kind, 4, &device), *others[6];
    *result = 0;
    for (size_t i = 0; i < COUNT(others); i++) others[i] = memory_of(kind, 4, &unused);
    for (unsigned i = 0; i < COUNT(others); i++) {
      if (i % 2 == 0) {
        launch_linger(stream, 2);
        launch_add(stream, device, 1, 1);
      }
      free_memory(kind, others[i]);
      CHECK(*result == i / 2 + 1);
    }
  }
}

/* Prints the most memory that the process has had, in MiB. */
CASE(fills_managed_memory) {
  CUdeviceptr device = 0;
  struct rusage usage;
  const size_t size = (size_t)number * MIB;
  start();
  unsigned* host = memory_of(MANAGED, size, &device);
  memset(host, 1, size);
  check_word(host, device, size / 4 - 1, 0x01010101);
  CU(cuMemsetD8(device, 2, size));
  CU(cuCtxSynchronize());
  CHECK(host[0] == 0x02020202 && host[size / 4 - 1] == 0x02020202);
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  printf("%ld\n", usage.ru_maxrss / 1024);
}

/* For the kernels of structs.cu. */
static void launch_on(CUfunction function, CUstream stream, CUdeviceptr word, const void* stray) {
  CUdeviceptr target[64] = {word, 0, 0, ADDRESS(stray)};
  CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void*[]){target}, NULL));
}

static unsigned* copied_zeros(size_t size) {
  unsigned* host = pinned_zeros(size);
  CU(cuMemcpyHtoDAsync(device_zeros(4), host, 4, NULL));
  CU(cuCtxSynchronize());
  return host;
}

/* The steps write the pinned memory, as a loader does. */
CASE(steps_after_a_stray_word) {
  start();
  CUfunction bump = kernel_in("structs", "bump_small");
  const CUdeviceptr counter = device_zeros(4);
  unsigned* host = copied_zeros(128 * MIB);
  launch_on(bump, NULL, counter, host + 16);
  CU(cuCtxSynchronize());
  for (long step = 0; step < number; step++) {
    memset(host, (int)step + 1, 64 * KIB);
    launch_on(bump, NULL, counter, NULL);
    CU(cuCtxSynchronize());
  }
  CHECK(read_word(counter) == number + 1);
}

/* Each step's kernel has the last batch's address in a field that it does not read, or nothing. */
static void load_batches(bool has_stray_word) {
  start();
  CUfunction bump = kernel_in("structs", "bump_large");
  const CUdeviceptr device = device_zeros(PAGE);
  unsigned *stale = copied_zeros(PAGE), *batch = copied_zeros(PAGE);
  for (unsigned step = 0; step < number; step++) {
    *batch = step;
    launch_on(bump, NULL, device + 4, has_stray_word ? stale : NULL);
    CU(cuMemcpyHtoDAsync(device, batch, 4, NULL));
    CHECK(read_word(device) == step);
  }
}

CASE(loads_batches) { load_batches(false); }
CASE(loads_batches_beside_a_stray_word) { load_batches(true); }

static void outlast_a_guess(CUdeviceptr counter) {
  for (int i = 0; i < 6; i++) {
    launch_add(NULL, counter, 1, 1);
    CU(cuCtxSynchronize());
  }
}

/* The memory is large enough to go dormant each time. */
CASE(a_pointer_inside_a_struct_works_each_time) {
  start();
  CUfunction bump = kernel_in("structs", "bump_large");
  const CUdeviceptr counter = device_zeros(4), plain = device_zeros(8);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  unsigned* host = copied_zeros(16 * MIB);
  for (unsigned round = 1; round <= 3; round++) {
    host[5000] = 10 * round;
    launch_on(bump, stream, ADDRESS(host + 5000), NULL);
    CU(cuMemcpyHtoDAsync(plain, host + 5000, 4, stream));
    CU(cuStreamSynchronize(stream));
    CHECK(host[5000] == 10 * round + 1 && read_word(plain) == host[5000]);
    outlast_a_guess(counter);

    /* A download that is on its way when the mirror wakes. */
    launch_linger(stream, 20);
    CU(cuMemcpyDtoHAsync(host + 9000, plain, 4, stream));
    launch_on(bump, stream, ADDRESS(host + 9000), NULL);
    CU(cuStreamSynchronize(stream));
    CHECK(host[9000] == 10 * round + 2);
    outlast_a_guess(counter);
  }
  CU(cuMemFreeHost(host));
}

/* With NUMBER 0 the graph has a kernel, and with 1 a copy. */
CASE(a_graph_keeps_a_guess_awake) {
  CUgraph graph = NULL;
  CUgraphExec exec = NULL;
  start();
  CUfunction bump = kernel_in("structs", "bump_large");
  const CUdeviceptr counter = device_zeros(4), source = device_zeros(4);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  unsigned* host = copied_zeros(16 * MIB);
  launch_on(bump, NULL, source, host);
  outlast_a_guess(counter);
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  if (number == 0) launch_on(bump, stream, ADDRESS(host), NULL);
  if (number == 1) CU(cuMemcpyDtoHAsync(host, source, 4, stream));
  CU(cuStreamEndCapture(stream, &graph));
  CU(cuGraphInstantiate(&exec, graph, 0));
  launch_on(bump, NULL, counter, host);
  outlast_a_guess(counter);
  CU(cuGraphLaunch(exec, stream));
  CU(cuStreamSynchronize(stream));
  CHECK(*host == 1);
}

/* A struct has shown the address once, and a later kernel finds it only in device memory. Prints
 * the wait's result and the word. With NUMBER 1 the memory is never copied, and with 2 the program
 * asks for its device pointer. */
CASE(uses_a_kept_pointer) {
  CUdeviceptr unused = 0;
  start();
  CUfunction follow = kernel_in("indirect", "follow");
  CUdeviceptr counter = device_zeros(4), holder = device_zeros(8);
  unsigned* host = number == 1 ? pinned_zeros(PAGE) : copied_zeros(PAGE);
  if (number == 2) CU(cuMemHostGetDevicePointer(&unused, host, 0));
  CU(cuMemcpyHtoD(holder, &host, 8));
  launch_on(kernel_in("structs", "bump_small"), NULL, counter, host);
  outlast_a_guess(counter);
  cuLaunchKernel(follow, 1, 1, 1, 1, 1, 1, 0, NULL, (void*[]){&holder}, NULL);
  const CUresult result = cuCtxSynchronize();
  printf("%d %u\n", (int)result, *host);
}

CASE(a_flag_inside_a_small_struct_holds_an_upload) {
  start();
  CUfunction await = kernel_in("structs", "await_small");
  const CUdeviceptr target = device_zeros(4);
  unsigned *flag = copied_zeros(PAGE), *source = pinned_zeros(PAGE);
  for (unsigned round = 1; round <= 3; round++) {
    poke(flag, 0);
    launch_on(await, NULL, ADDRESS(flag), NULL);
    CU(cuMemcpyHtoDAsync(target, source, 4, NULL));
    poke(source, round);
    poke(flag, 1);
    CHECK(read_word(target) == round);
    outlast_a_guess(target);
  }
}
