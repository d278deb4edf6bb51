/* The operations that random programs are made of. Each can be applied to a model of the memory,
 * submitted to a stream, or made a node. */
#pragma once

#include "graphs/graphs.h"

enum { WORDS = 40000 };

/* Kernels reach PINNED only late in a program, if at all. */
enum buffer { DEVICE_A, DEVICE_B, MANAGED, MAPPED, PINNED, REGISTERED, PAGEABLE, BUFFERS };

struct memory {
  uint64_t state; /* of the random numbers */
  unsigned* buffers[BUFFERS];
  unsigned model[BUFFERS][WORDS];
  CUfunction blend;
  bool kernels_reach_pinned;
};

/* The words, of every buffer, that a branch of a program may touch. */
struct part {
  unsigned first, end;
};

struct operation {
  enum { COPY, FILL, KERNEL, HOST_CALL, COPY_ROWS, WRITE_WORD } kind;
  enum buffer to, from;
  struct part part;
  unsigned to_word, from_word, count, value;
  bool is_by_address, is_disabled;
  const struct memory* memory;
};

unsigned draw(struct memory* memory, unsigned below);
struct operation draw_operation(struct memory* memory, struct part part);
/* Draws what an executable graph's node can always change: the places and the value. */
void vary(struct memory* memory, struct operation* operation);

void apply(struct memory* memory, const struct operation* operation);
/* A host call keeps its operation's address, here and in a node. */
void submit(struct operation* operation, CUstream stream);

struct node_parameters {
  CUgraphNodeParams node;
  unsigned *to, *from;
  void* arguments[4];
  CUstreamBatchMemOpParams write;
};
CUgraphNodeParams* describe(struct operation* operation, struct node_parameters* storage);

/* Makes a call of doomed.h among others, and says whether it or the thread's next wait failed. */
bool doomed_call_fails(struct memory* memory);
