#include "random.h"

/* COPY_ROWS copies the first ROW words of each PITCH. */
enum { ROW = 3, PITCH = 8, LONGEST_KERNEL = 48 };

unsigned draw(struct memory* memory, unsigned below) {
  memory->state = memory->state * 6364136223846793005U + 1442695040888963407U;
  return (memory->state >> 33) % below;
}

/* Most ranges lie at one end of the part, so that they meet each other and the next part's. */
static unsigned draw_place(struct memory* memory, struct part part, unsigned count) {
  const unsigned slack = part.end - part.first - count;
  const unsigned step = draw(memory, 1 + (slack > 64 && draw(memory, 8) != 0 ? 64 : slack));
  return draw(memory, 2) ? part.first + step : part.end - count - step;
}

void vary(struct memory* memory, struct operation* operation) {
  operation->to_word = draw_place(memory, operation->part, operation->count);
  operation->from_word = draw_place(memory, operation->part, operation->count);
  operation->value = draw(memory, 1 << 20);
}

struct operation draw_operation(struct memory* memory, struct part part) {
  static const int kinds[] = {COPY, COPY,   COPY,      COPY,      COPY,      KERNEL,
                              FILL, KERNEL, HOST_CALL, HOST_CALL, COPY_ROWS, WRITE_WORD};
  struct operation o = {.kind = kinds[draw(memory, COUNT(kinds))], .part = part, .memory = memory};
  /* Without concurrent managed access, the host keeps off managed memory while any kernel runs. */
  const unsigned first = o.kind == HOST_CALL ? MAPPED : DEVICE_A;
  const bool is_on_device = o.kind == KERNEL || o.kind == FILL || o.kind == WRITE_WORD;
  const unsigned end = !is_on_device ? BUFFERS : memory->kernels_reach_pinned ? REGISTERED : PINNED;
  do {
    o.to = first + draw(memory, end - first);
    o.from = first + draw(memory, end - first);
  } while (o.to == o.from || (o.kind == WRITE_WORD && o.to == MANAGED));
  const bool is_long = (o.kind == COPY || o.kind == FILL) && draw(memory, 4) == 0;
  o.count = 1 + draw(memory, is_long ? part.end - part.first : LONGEST_KERNEL);
  if (o.kind == COPY_ROWS) o.count = PITCH * (2 + o.count / PITCH);
  o.is_by_address = o.to != MANAGED && o.from != MANAGED && draw(memory, 3) == 0;
  vary(memory, &o);
  return o;
}

static void blend(unsigned* to, const unsigned* from, const struct operation* o) {
  for (unsigned i = 0; i < o->count; i++) to[i] = to[i] * 3 + from[i] + o->value;
}

void apply(struct memory* memory, const struct operation* o) {
  unsigned* to = &memory->model[o->to][o->to_word];
  const unsigned* from = &memory->model[o->from][o->from_word];
  if (o->is_disabled) return;
  switch (o->kind) {
    case COPY:
      memcpy(to, from, o->count * sizeof *to);
      break;
    case COPY_ROWS:
      for (unsigned i = 0; i < o->count; i += PITCH) memcpy(to + i, from + i, ROW * sizeof *to);
      break;
    case FILL:
      for (unsigned i = 0; i < o->count; i++) to[i] = o->value;
      break;
    case WRITE_WORD:
      *to = o->value;
      break;
    default:
      blend(to, from, o);
  }
}

static unsigned* target(const struct operation* o) {
  return o->memory->buffers[o->to] + o->to_word;
}

static unsigned* source(const struct operation* o) {
  return o->memory->buffers[o->from] + o->from_word;
}

/* Some calls are slow, so that later work is submitted while earlier work is unfinished. */
static void call_on_host(void* operation) {
  const struct operation* o = operation;
  if (o->value % 8 == 0) sleep_ms(1);
  blend(target(o), source(o), o);
}

static CUDA_MEMCPY3D copy_of(const struct operation* o) {
  const CUmemorytype to = o->is_by_address ? UNIFIED : o->to <= MANAGED ? DEVICE : HOST;
  const CUmemorytype from = o->is_by_address ? UNIFIED : o->from <= MANAGED ? DEVICE : HOST;
  CUDA_MEMCPY3D copy =
      linear_copy(to, ADDRESS(target(o)), from, ADDRESS(source(o)), o->count * sizeof(unsigned));
  if (o->kind == COPY_ROWS) {
    copy.WidthInBytes = ROW * sizeof(unsigned);
    copy.srcPitch = copy.dstPitch = PITCH * sizeof(unsigned);
    copy.Height = copy.srcHeight = copy.dstHeight = o->count / PITCH;
  }
  return copy;
}

static CUresult submit_copy(const struct operation* o, CUstream stream) {
  const CUDA_MEMCPY3D copy = copy_of(o);
  const CUdeviceptr to = ADDRESS(target(o)), from = ADDRESS(source(o));
  const size_t size = copy.WidthInBytes;
  if (o->kind == COPY_ROWS) return cuMemcpy3DAsync(&copy, stream);
  if (copy.dstMemoryType != DEVICE && copy.srcMemoryType != DEVICE) {
    return cuMemcpyAsync(to, from, size, stream);
  }
  if (copy.srcMemoryType == HOST) return cuMemcpyHtoDAsync(to, copy.srcHost, size, stream);
  if (copy.dstMemoryType == HOST) return cuMemcpyDtoHAsync(copy.dstHost, from, size, stream);
  return cuMemcpyDtoDAsync(to, from, size, stream);
}

void submit(struct operation* o, CUstream stream) {
  unsigned *to = target(o), *from = source(o);
  switch (o->kind) {
    case FILL:
      CU(cuMemsetD32Async(ADDRESS(to), o->value, o->count, stream));
      break;
    case KERNEL:
      CU(cuLaunchKernel(o->memory->blend, 1, 1, 1, 1, 1, 1, 0, stream,
                        (void*[]){&to, &from, &o->count, &o->value}, NULL));
      break;
    case HOST_CALL:
      CU(cuLaunchHostFunc(stream, call_on_host, o));
      break;
    case WRITE_WORD:
      CU(cuStreamWriteValue32(stream, ADDRESS(to), o->value, 0));
      break;
    default:
      CU(submit_copy(o, stream));
  }
}

CUgraphNodeParams* describe(struct operation* o, struct node_parameters* s) {
  *s = (struct node_parameters){
      .to = target(o), .from = source(o), .arguments = {&s->to, &s->from, &o->count, &o->value}};
  CUgraphNodeParams* node = &s->node;
  switch (o->kind) {
    case FILL:
      node->type = CU_GRAPH_NODE_TYPE_MEMSET;
      node->memset =
          (CUDA_MEMSET_NODE_PARAMS_v2){ADDRESS(s->to), 0, o->value, 4, o->count, 1, context};
      break;
    case KERNEL:
      node->type = CU_GRAPH_NODE_TYPE_KERNEL;
      node->kernel = (CUDA_KERNEL_NODE_PARAMS_v3){o->memory->blend, 1,    1,    1,   1, 1, 1, 0,
                                                  s->arguments,     NULL, NULL, NULL};
      break;
    case HOST_CALL:
      node->type = CU_GRAPH_NODE_TYPE_HOST;
      node->host.fn = call_on_host;
      node->host.userData = o;
      break;
    case WRITE_WORD:
      node->type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
      s->write = memory_operation(CU_STREAM_MEM_OP_WRITE_VALUE_32, ADDRESS(s->to), o->value);
      node->memOp = (CUDA_BATCH_MEM_OP_NODE_PARAMS_v2){context, 1, &s->write, 0};
      break;
    default:
      node->type = CU_GRAPH_NODE_TYPE_MEMCPY;
      node->memcpy.copyCtx = context;
      node->memcpy.copyParams = copy_of(o);
  }
  return node;
}
