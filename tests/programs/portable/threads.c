/* Threads and processes. */

#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "../harness.h"

enum { PLAYERS = 3, TURNS = 400 };

static struct {
  sem_t turn[PLAYERS];
  CUstream stream;
  CUdeviceptr word;
  unsigned expected;
} game;

static void play(void* own) {
  const unsigned player = (uintptr_t)own;
  for (unsigned turn = 0; turn < TURNS; turn++) {
    CHECK(sem_wait(&game.turn[player]) == 0);
    launch_fold(game.stream, game.word, player + turn);
    game.expected = game.expected * 31 + player + turn;
    if (turn % 97 == player) CHECK(read_word(game.word) == game.expected);
    sem_post(&game.turn[(player + 1) % PLAYERS]);
  }
}

CASE(no_thread_overtakes_a_finished_call) {
  pthread_t players[PLAYERS];
  start();
  game.stream = new_stream(0);
  game.word = device_zeros(4);
  for (uintptr_t i = 0; i < PLAYERS; i++) sem_init(&game.turn[i], 0, i == 0);
  for (uintptr_t i = 0; i < PLAYERS; i++) players[i] = in_thread(play, (void*)i);
  for (int i = 0; i < PLAYERS; i++) join(players[i]);
  CHECK(read_word(game.word) == game.expected);
}

static void fold_and_read(void* unused) {
  (void)unused;
  launch_fold(game.stream, game.word, 7);
  CHECK(read_word(game.word) == game.expected * 31 + 7);
}

/* The launches have returned, though most cannot yet have found room in the device's queue. */
CASE(no_thread_overtakes_calls_that_are_backed_up) {
  start();
  game.stream = new_stream(0);
  game.word = device_zeros(4);
  launch_linger(game.stream, 200);
  for (unsigned i = 0; i < 3000; i++) {
    launch_fold(game.stream, game.word, i);
    game.expected = game.expected * 31 + i;
  }
  join(in_thread(fold_and_read, NULL));
}

static void work_alone(void* own) {
  const unsigned value = (uintptr_t)own;
  const size_t size = value % 2 ? 64 : 100 * KIB;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  unsigned* pinned = pinned_zeros(size);
  CUdeviceptr device = 0;
  CU(cuMemAlloc(&device, size));
  for (unsigned round = 1; round <= 20; round++) {
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    CU(cuMemcpyHtoDAsync(device, pinned, size, stream));
    launch_add(stream, device, 16, value);
    CU(cuMemcpyDtoHAsync(pinned, device, size, stream));
    CU(cuEventRecord(event, stream));
    CU(round % 2 ? cuEventSynchronize(event) : cuStreamSynchronize(stream));
    CHECK(pinned[15] == round * value);
    CU(cuEventDestroy(event));
  }
  CU(cuMemFree(device));
  CU(cuMemFreeHost(pinned));
  CU(cuStreamDestroy(stream));
}

CASE(many_threads_at_once) {
  pthread_t threads[32];
  start();
  for (int wave = 0; wave < 2; wave++) {
    for (uintptr_t i = 0; i < COUNT(threads); i++)
      threads[i] = in_thread(work_alone, (void*)(i + 1));
    for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
  }
}

static struct {
  CUdeviceptr device;
  unsigned* pinned;
  CUstream stream;
  sem_t* gate;
} rescue;

static void prepare_rescue(void) {
  start();
  rescue.device = device_zeros(4);
  rescue.pinned = pinned_zeros(4);
  rescue.stream = new_stream(CU_STREAM_NON_BLOCKING);
}

/* Needs the device before it will open the gate that the main thread is stuck behind. */
static void work_then_open_gate(void* stream) {
  sleep_ms(200);
  launch_add(stream, rescue.device, 1, 5);
  CU(cuMemcpyDtoHAsync(rescue.pinned, rescue.device, 4, stream));
  CU(cuStreamSynchronize(stream));
  CHECK(*rescue.pinned == 5);
  open_gate(rescue.gate);
}

CASE(a_blocked_wait_holds_no_other_thread) {
  prepare_rescue();
  rescue.gate = close_gate(NULL);
  const pthread_t helper = in_thread(work_then_open_gate, rescue.stream);
  CU(cuStreamSynchronize(NULL));
  join(helper);
}

CASE(a_full_launch_queue_holds_no_other_thread) {
  prepare_rescue();
  const CUdeviceptr counter = device_zeros(4);
  CUstream held = new_stream(0);
  rescue.gate = close_gate(held);
  const pthread_t helper = in_thread(work_then_open_gate, rescue.stream);
  for (int i = 0; i < 5000; i++) launch_add(held, counter, 1, 1);
  join(helper);
  CHECK(read_word(counter) == 5000);
}

static void* per_thread_variant(const char* name) {
  void* function = NULL;
  CU(cuGetProcAddress(name, &function, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
  CHECK(function != NULL);
  return function;
}

/* Each of these would hang in the legacy stream, which waits for the main thread's own. */
static void use_own_default_stream(void* unused) {
  (void)unused;
  CUresult (*set)(CUdeviceptr, unsigned, size_t) = per_thread_variant("cuMemsetD32");
  CUresult (*download)(void*, CUdeviceptr, size_t) = per_thread_variant("cuMemcpyDtoH");
  CUresult (*synchronize)(CUstream) = per_thread_variant("cuStreamSynchronize");
  CU(set(rescue.device, 3, 1));
  launch_add(CU_STREAM_PER_THREAD, rescue.device, 1, 4);
  CU(synchronize(NULL));
  CU(download(rescue.pinned, rescue.device, 4));
  CHECK(*rescue.pinned == 7);
}

CASE(each_thread_has_its_own_default_stream) {
  prepare_rescue();
  sem_t* gate = close_gate(CU_STREAM_PER_THREAD);
  join(in_thread(use_own_default_stream, NULL));
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(CU_STREAM_PER_THREAD));
  open_gate(gate);
  CU(cuCtxSynchronize());
}

CASE(a_child_leaves_its_parent_unharmed) {
  start();
  const CUdeviceptr device = device_zeros(4);
  for (int round = 0; round < 3; round++) {
    int status = 0;
    launch_add(NULL, device, 1, 1);
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
      if (round == 0) _exit(0);
      if (round == 1) execlp("true", "true", NULL);
      EXPECT(CUDA_ERROR_NOT_INITIALIZED, cuMemsetD8(device, 9, 4));
      fflush(stdout);
      _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  CHECK(read_word(device) == 3);
}

static void use_device_at_exit(void) {
  launch_add(NULL, rescue.device, 1, 2);
  OBSERVE(read_word(rescue.device));
  CU(cuDevicePrimaryCtxRelease(0));
}

CASE(calls_from_an_exit_handler) {
  prepare_rescue();
  atexit(use_device_at_exit);
}

static atomic_int interruptions;

static void count_interruption(int signal) {
  (void)signal;
  interruptions++;
}

CASE(signals_interrupt_no_call) {
  const size_t size = 16 * MIB;
  start();
  const CUdeviceptr device = device_zeros(size);
  char *source = pinned_zeros(size), *back = pinned_zeros(size);
  fill(source, size, 1);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_interruption}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  launch_linger(NULL, 30);
  CU(cuMemcpyHtoD(device, source, size));
  CU(cuMemcpyDtoH(back, device, size));
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  CHECK(interruptions > 0 && memcmp(source, back, size) == 0);
}
