/* Seeded random programs, checked against a model. NUMBER is the seed.
 *
 * Each player owns one buffer of every kind, and gets a new thread in each round. It hops between
 * streams, joining each to the last with an event, so that its work has one order. Where the work
 * forks, the branches touch different parts of the buffers. It waits only now and then. What is
 * printed depends on the final memory and on the code of every call that was meant to fail.
 * A driver may also fail the doomed calls, and how many of those the caller heard of is printed.
 */

#include "random.h"

enum { PLAYERS = 3, ROUNDS = 4, STEPS = 40, STREAMS = 5, GRAPHS = 3, STAGES = 4, PER_STAGE = 3 };

static const struct part WHOLE = {0, WORDS};

/* Its four stages are chains: the middle two are branches between the others. */
struct recipe {
  struct operation* operations[STAGES][PER_STAGE];
  unsigned counts[STAGES];
  CUgraphNode nodes[STAGES][PER_STAGE];
  bool is_captured;
  CUgraph graph;
  CUgraphExec exec;
};

struct player {
  struct memory memory;
  CUstream streams[STREAMS]; /* the last two are non-blocking */
  CUstream stream;
  CUstream opener;      /* it writes the word that holds another */
  CUdeviceptr words[2]; /* in device memory, and in mapped memory */
  unsigned holds, doomed_calls, failures;
  CUevent event;
  sem_t reached;
  bool pageable_is_settled;
  struct recipe recipes[GRAPHS];
  struct operation kept[ROUNDS * STEPS * STAGES * PER_STAGE];
  size_t kept_count;
  uint64_t digest;
};

static unsigned roll(struct player* p, unsigned below) { return draw(&p->memory, below); }

static void digest(struct player* p, unsigned word) { p->digest = p->digest * 1000003 + word; }

static struct operation* keep(struct player* p, struct operation operation) {
  CHECK(p->kept_count < COUNT(p->kept));
  p->kept[p->kept_count] = operation;
  return &p->kept[p->kept_count++];
}

static void link_streams(struct player* p, CUstream follower, CUstream leader) {
  CU(cuEventRecord(p->event, leader));
  CU(cuStreamWaitEvent(follower, p->event, 0));
}

static void post(void* semaphore) { sem_post(semaphore); }

static void wait_somehow(struct player* p) {
  const unsigned way = roll(p, 5);
  if (way == 1 || way == 2) CU(cuEventRecord(p->event, p->stream));
  if (way == 0) CU(cuStreamSynchronize(p->stream));
  if (way == 1) CU(cuEventSynchronize(p->event));
  if (way == 2 || way == 3) {
    CUresult result = CUDA_ERROR_NOT_READY;
    while (result == CUDA_ERROR_NOT_READY && usleep(50) == 0) {
      result = way == 2 ? cuEventQuery(p->event) : cuStreamQuery(p->stream);
    }
    CU(result);
  }
  if (way == 4) {
    CU(cuLaunchHostFunc(p->stream, post, &p->reached));
    CHECK(sem_wait(&p->reached) == 0);
  }
  p->pageable_is_settled = true;
}

static void compare(const struct player* p, enum buffer buffer, const unsigned* seen) {
  const unsigned* model = p->memory.model[buffer];
  if (memcmp(seen, model, WORDS * sizeof *seen) == 0) return;
  int word = 0;
  while (seen[word] == model[word]) word++;
  printf("buffer %d has %u at word %d, not %u\n", buffer, seen[word], word, model[word]);
  fail(__FILE__, __LINE__, "the memory differs from the model after this many operations",
       (int)p->kept_count);
}

static void check(struct player* p) {
  unsigned seen[WORDS];
  wait_somehow(p);
  for (int i = MAPPED; i < BUFFERS; i++) compare(p, i, p->memory.buffers[i]);
  const enum buffer buffer = roll(p, MAPPED);
  CU(cuMemcpyDtoHAsync(seen, ADDRESS(p->memory.buffers[buffer]), sizeof seen, p->stream));
  CU(cuStreamSynchronize(p->stream));
  compare(p, buffer, seen);
}

static void operate(struct player* p, CUstream stream, struct part part) {
  struct operation* o = keep(p, draw_operation(&p->memory, part));
  /* A copy may take pageable bytes at the call. */
  if (o->from == PAGEABLE && o->kind != HOST_CALL && !p->pageable_is_settled) {
    CU(cuStreamSynchronize(stream));
  }
  if (o->to == PAGEABLE) p->pageable_is_settled = false;
  submit(o, stream);
  apply(&p->memory, o);
}

static void split(struct player* p, struct part halves[2]) {
  const unsigned middle = WORDS / 2 - 8 + roll(p, 16);
  halves[0] = (struct part){0, middle};
  halves[1] = (struct part){middle, WORDS};
}

static void fork_streams(struct player* p) {
  struct part halves[2];
  split(p, halves);
  CUstream side = p->streams[roll(p, STREAMS)];
  link_streams(p, side, p->stream);
  for (int i = 0; i < 6; i++) {
    const unsigned half = roll(p, 2);
    operate(p, half ? side : p->stream, halves[half]);
  }
  link_streams(p, p->stream, side);
}

static void scribble(struct player* p, enum buffer buffer, struct part part) {
  const unsigned edge = roll(p, 8), word = roll(p, 2) ? part.first + edge : part.end - 1 - edge;
  CHECK(p->memory.buffers[buffer][word] == p->memory.model[buffer][word]);
  p->memory.buffers[buffer][word] = p->memory.model[buffer][word] = roll(p, 1000);
}

/* The thread itself is the second branch. */
static void work_beside_the_device(struct player* p) {
  struct part halves[2];
  split(p, halves);
  wait_somehow(p);
  for (int i = 0; i < 6; i++) {
    operate(p, p->stream, halves[0]);
    scribble(p, MAPPED + roll(p, BUFFERS - MAPPED), halves[1]);
  }
}

/* Whether the call is sure to return, and to read its source, only in stream order. */
static bool can_be_held(const struct operation* o) {
  enum { LONG = 17000 }; /* NVIDIA's driver may read a shorter source at the call */
  if (o->kind == COPY) {
    return o->to != PAGEABLE && o->from != PAGEABLE && (o->to < MANAGED || o->from < MANAGED) &&
           (o->from < MAPPED || o->count > LONG);
  }
  return o->kind != COPY_ROWS;
}

/* The host changes what held work is going to read, and then lets it go. */
static void hold_on_a_value(struct player* p) {
  struct operation* held[4];
  const unsigned is_mapped = roll(p, 2), value = ++p->holds;
  CUstream leader = roll(p, 2) ? p->stream : p->streams[roll(p, STREAMS)];
  wait_somehow(p);
  CU(cuStreamWaitValue32(leader, p->words[is_mapped], value, CU_STREAM_WAIT_VALUE_EQ));
  if (leader != p->stream) link_streams(p, p->stream, leader);
  for (size_t i = 0; i < COUNT(held); i++) {
    struct operation o;
    do {
      o = draw_operation(&p->memory, WHOLE);
    } while (!can_be_held(&o) || (i == 0 && (o.kind != COPY || o.from < MAPPED)));
    submit(held[i] = keep(p, o), p->stream);
  }
  for (size_t i = 0; i < COUNT(held); i++) {
    const struct operation* o = held[i];
    if (o->from < MAPPED) continue;
    p->memory.model[o->from][o->from_word] = value;
    poke(&p->memory.buffers[o->from][o->from_word], value);
  }
  if (is_mapped) __atomic_store_n((unsigned*)p->words[1], value, __ATOMIC_RELEASE);
  if (!is_mapped) CU(cuStreamWriteValue32(p->opener, p->words[0], value, 0));
  for (size_t i = 0; i < COUNT(held); i++) apply(&p->memory, held[i]);
  p->pageable_is_settled = false;
}

/* Other threads use the legacy stream and wait, so the capture is neither blocking nor global. */
static CUstream begin_own_capture(struct player* p) {
  CU(cuStreamBeginCapture(p->streams[STREAMS - 1], roll(p, 2) ? CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
                                                              : CU_STREAM_CAPTURE_MODE_RELAXED));
  return p->streams[STREAMS - 1];
}

static CUgraph capture_recipe(struct player* p, const struct recipe* r) {
  CUstream origin = begin_own_capture(p), side = p->streams[STREAMS - 2];
  for (int stage = 0; stage < STAGES; stage++) {
    if (stage == 1) link_streams(p, side, origin);
    if (stage == 3) link_streams(p, origin, side);
    for (unsigned i = 0; i < r->counts[stage]; i++) {
      submit(r->operations[stage][i], stage == 2 ? side : origin);
    }
  }
  return end_capture(origin);
}

static CUgraph assemble_recipe(const struct recipe* r, CUgraphNode nodes[STAGES][PER_STAGE]) {
  CUgraph graph = new_graph();
  CUgraphNode ends[STAGES] = {NULL};
  for (int stage = 0; stage < STAGES; stage++) {
    const CUgraphNode* after = &ends[stage == 3 ? 1 : 0];
    size_t count = (stage + 1) / 2;
    for (unsigned i = 0; i < r->counts[stage]; i++, count = 1) {
      struct node_parameters storage;
      CU(cuGraphAddNode(&nodes[stage][i], graph, after, NULL, count,
                        describe(r->operations[stage][i], &storage)));
      after = &nodes[stage][i];
    }
    ends[stage] = *after;
  }
  return graph;
}

static void discard(const struct recipe* r) {
  if (r->exec != NULL) CU(cuGraphExecDestroy(r->exec));
  if (r->graph != NULL) CU(cuGraphDestroy(r->graph));
}

static void make_graph(struct player* p, struct recipe* r) {
  discard(r);
  struct part parts[STAGES] = {WHOLE, WHOLE, WHOLE, WHOLE};
  split(p, &parts[1]);
  for (int stage = 0; stage < STAGES; stage++) {
    r->counts[stage] = 1 + roll(p, PER_STAGE);
    for (unsigned i = 0; i < r->counts[stage]; i++) {
      r->operations[stage][i] = keep(p, draw_operation(&p->memory, parts[stage]));
    }
  }
  r->is_captured = roll(p, 2);
  r->graph = r->is_captured ? capture_recipe(p, r) : assemble_recipe(r, r->nodes);
  r->exec = instantiate(r->graph);
}

static void update_graph(struct player* p, struct recipe* r) {
  const unsigned stage = roll(p, STAGES), i = roll(p, r->counts[stage]);
  if (r->operations[stage][i]->kind == COPY_ROWS) return;
  struct operation* o = r->operations[stage][i] = keep(p, *r->operations[stage][i]);
  const unsigned way = r->is_captured ? 0 : roll(p, 3);
  if (way == 2 && o->kind <= KERNEL) {
    o->is_disabled = !o->is_disabled;
    CU(cuGraphNodeSetEnabled(r->exec, r->nodes[stage][i], !o->is_disabled));
    return;
  }
  vary(&p->memory, o);
  if (way != 0) {
    struct node_parameters storage;
    CU(cuGraphExecNodeSetParams(r->exec, r->nodes[stage][i], describe(o, &storage)));
    return;
  }
  CUgraphNode nodes[STAGES][PER_STAGE];
  CUgraph graph = r->is_captured ? capture_recipe(p, r) : assemble_recipe(r, nodes);
  CU(cuGraphExecUpdate(r->exec, graph, &(CUgraphExecUpdateResultInfo){0}));
  CU(cuGraphDestroy(graph));
}

static void use_a_graph(struct player* p) {
  struct recipe* r = &p->recipes[roll(p, GRAPHS)];
  if (r->exec == NULL || roll(p, 6) == 0) {
    make_graph(p, r);
  } else if (roll(p, 2) == 0) {
    update_graph(p, r);
  }
  CU(cuGraphLaunch(r->exec, p->stream));
  p->pageable_is_settled = false;
  for (int stage = 0; stage < STAGES; stage++) {
    for (unsigned i = 0; i < r->counts[stage]; i++) apply(&p->memory, r->operations[stage][i]);
  }
}

static CUresult make_a_bad_call(struct player* p) {
  unsigned* host = p->memory.buffers[PINNED];
  const CUdeviceptr last = ADDRESS(p->memory.buffers[DEVICE_A] + WORDS - 1);
  CUgraph graph = NULL;
  switch (roll(p, 9)) {
    case 0:
      return cuMemcpyHtoDAsync(last, host, 8 * KIB, p->stream);
    case 1:
      return cuMemcpyDtoHAsync(host, last, 8 * KIB, p->stream);
    case 2:
      return cuMemsetD32Async(last - 1, 1, 1, p->stream);
    case 3:
      return cuLaunchKernel(p->memory.blend, 1, 1, 1, 2000, 1, 1, 0, p->stream,
                            (void*[]){&host, &host, &(unsigned){0}, &(unsigned){0}}, NULL);
    case 4:
      return cuStreamWaitEvent(p->stream, p->event, 8);
    case 5:
      return cuStreamWaitValue32(p->stream, last, 0, 8);
    case 6:
      return cuGraphLaunch(NULL, p->stream);
    case 7:
      return cuStreamEndCapture(p->stream, &graph);
    default: {
      CUstream stream = begin_own_capture(p);
      submit(keep(p, draw_operation(&p->memory, WHOLE)), stream);
      digest(p, cuStreamSynchronize(stream));
      return cuStreamEndCapture(stream, &graph);
    }
  }
}

static void take_step(struct player* p) {
  const unsigned choice = roll(p, 23);
  if (choice < 7) {
    for (int i = 0; i < 3; i++) operate(p, p->stream, WHOLE);
  } else if (choice < 13) {
    use_a_graph(p);
  } else if (choice < 15) {
    fork_streams(p);
  } else if (choice < 16) {
    work_beside_the_device(p);
  } else if (choice < 18) {
    check(p);
  } else if (choice < 20) {
    hold_on_a_value(p);
  } else if (choice < 21) {
    p->doomed_calls++;
    p->failures += doomed_call_fails(&p->memory);
  } else {
    const CUresult result = make_a_bad_call(p);
    CHECK(result != CUDA_SUCCESS);
    digest(p, result);
  }
}

/* The event carries the order from one round's thread to the next. */
static void play(void* player) {
  struct player* p = player;
  CU(cuStreamWaitEvent(p->stream, p->event, 0));
  for (int step = 0; step < STEPS; step++) {
    CUstream next = roll(p, 3) == 0 ? p->streams[roll(p, STREAMS)] : p->stream;
    if (next != p->stream) link_streams(p, next, p->stream);
    p->stream = next;
    take_step(p);
  }
  CU(cuEventRecord(p->event, p->stream));
}

static void prepare(struct player* p, uint64_t seed, CUfunction blend) {
  const size_t size = sizeof p->memory.model[0];
  unsigned** buffers = p->memory.buffers;
  p->memory.state = seed * 0x9E3779B97F4A7C15U;
  p->memory.blend = blend;
  buffers[DEVICE_A] = (unsigned*)device_zeros(size);
  buffers[DEVICE_B] = (unsigned*)device_zeros(size);
  CU(cuMemAllocManaged((CUdeviceptr*)&buffers[MANAGED], size, CU_MEM_ATTACH_GLOBAL));
  buffers[MAPPED] = mapped_zeros(size);
  buffers[PINNED] = pinned_zeros(size);
  CHECK(posix_memalign((void**)&buffers[REGISTERED], 4 * KIB, size + 4 * KIB) == 0);
  CU(cuMemHostRegister(buffers[REGISTERED], size, 0));
  buffers[PAGEABLE] = malloc(size);
  for (int i = MANAGED; i < BUFFERS; i++) {
    fill(p->memory.model[i], size, roll(p, 1000));
    memcpy(buffers[i], p->memory.model[i], size);
  }
  p->streams[1] = CU_STREAM_PER_THREAD;
  for (int i = 2; i < STREAMS; i++) p->streams[i] = new_stream(i > 2 ? CU_STREAM_NON_BLOCKING : 0);
  p->opener = new_stream(CU_STREAM_NON_BLOCKING);
  p->words[0] = device_zeros(4);
  p->words[1] = ADDRESS(mapped_zeros(4));
  p->event = new_event(CU_EVENT_DISABLE_TIMING);
  sem_init(&p->reached, 0, 0);
}

static void finish(struct player* p) {
  for (int i = 0; i < BUFFERS; i++) {
    static unsigned seen[WORDS];
    CU(cuMemcpy(ADDRESS(seen), ADDRESS(p->memory.buffers[i]), sizeof seen));
    compare(p, i, seen);
    for (int word = 0; word < WORDS; word++) digest(p, seen[word]);
  }
  OBSERVE(p->digest);
  printf("%u of %u doomed calls failed\n", p->failures, p->doomed_calls);
  for (int i = 0; i < GRAPHS; i++) discard(&p->recipes[i]);
  CU(cuMemHostUnregister(p->memory.buffers[REGISTERED]));
  free(p->memory.buffers[REGISTERED]);
  free(p->memory.buffers[PAGEABLE]);
}

CASE(random_programs_match_their_model) {
  static struct player players[PLAYERS];
  start();
  CUfunction blend = kernel_in("graphs", "blend");
  for (int i = 0; i < PLAYERS; i++) prepare(&players[i], number * PLAYERS + i + 1, blend);
  for (int round = 0; round < ROUNDS; round++) {
    pthread_t threads[PLAYERS];
    for (int i = 0; i < PLAYERS; i++) threads[i] = in_thread(play, &players[i]);
    for (int i = 0; i < PLAYERS; i++) join(threads[i]);
    if (round % 2 == 0) continue;
    CU(cuCtxSynchronize());
    for (struct player* p = players; p < players + PLAYERS; p++) {
      compare(p, MANAGED, p->memory.buffers[MANAGED]);
      scribble(p, MANAGED, WHOLE);
      p->memory.kernels_reach_pinned = roll(p, 2);
    }
  }
  for (int i = 0; i < PLAYERS; i++) finish(&players[i]);
}
