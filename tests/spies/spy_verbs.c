/* A libibverbs for RGPU_VERBS_LIBRARY; see spy.h. Its words:
 *
 *   small-regions   the device takes regions of 5 MiB at most
 *   no-gids         the GID table is empty, as it can be in a container
 *   black-hole      nothing that is sent ever leaves
 *   old-fork        a forked child lacks memory that is open to the peer, as before Linux 5.12
 *   card-dma-buf    a dma-buf can be registered
 *   card-peermem    device memory can be registered by its address
 *   small-bar       only one region of device memory fits at a time
 *   reads-junk, drops-writes   transfers from or to device memory go astray, and report success
 *   dma-buf-only    those two befall only a dma-buf
 *   read-fails, write-fails    a transfer of 1 MiB from or to device memory ends with an error
 */

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include "spy.h"

#undef ibv_reg_mr

enum { SMALL_REGION = 5 << 20 };

static struct ibv_context_ops real_ops;
static struct ibv_mr* _Atomic in_bar;
static _Atomic uint32_t key_in_bar;

static bool bar_has_dma_buf;

/* Sends a transfer of device memory elsewhere, or gives it a key that the card refuses. */
static void spoil(struct ibv_pd* domain, struct ibv_sge* entry, bool card_writes) {
  if (in_bar == NULL || entry->lkey != key_in_bar) return;
  if (told(card_writes ? "write-fails" : "read-fails") && entry->length == 1 << 20)
    entry->lkey ^= 1;
  if (told(card_writes ? "drops-writes" : "reads-junk") &&
      (bar_has_dma_buf || !told("dma-buf-only"))) {
    static char junk[1 << 20];
    entry->addr = (uintptr_t)junk;
    entry->lkey = REAL(ibv_reg_mr)(domain, junk, entry->length, IBV_ACCESS_LOCAL_WRITE)->lkey;
  }
}

static int spy_post_send(struct ibv_qp* pair, struct ibv_send_wr* first, struct ibv_send_wr** bad) {
  const char* kind = first->opcode == IBV_WR_SEND        ? "send"
                     : first->opcode == IBV_WR_RDMA_READ ? "read"
                                                         : "write";
  size_t bytes = 0;
  int count = 0;
  for (const struct ibv_send_wr* next = first; next != NULL; next = next->next, count++) {
    bytes += next->sg_list->length;
    spoil(pair->pd, next->sg_list, next->opcode == IBV_WR_RDMA_READ);
  }
  trace("post %s %zu %d %lu", kind, bytes, count, first->sg_list->addr);
  return told("black-hole") ? 0 : real_ops.post_send(pair, first, bad);
}

static int spy_post_recv(struct ibv_qp* pair, struct ibv_recv_wr* first, struct ibv_recv_wr** bad) {
  trace("post receive %u 0 %lu", first->sg_list->length, first->sg_list->addr);
  for (const struct ibv_recv_wr* next = first; next != NULL; next = next->next)
    spoil(pair->pd, next->sg_list, true);
  return real_ops.post_recv(pair, first, bad);
}

static int spy_arm(struct ibv_cq* queue, int solicited) {
  trace("arm");
  return real_ops.req_notify_cq(queue, solicited);
}

static int spy_poll(struct ibv_cq* queue, int most, struct ibv_wc* completions) {
  const int count = real_ops.poll_cq(queue, most, completions);
  trace("poll %d", count);
  return count;
}

struct ibv_context* ibv_open_device(struct ibv_device* device) {
  struct ibv_context* context = REAL(ibv_open_device)(device);
  if (context == NULL) return NULL;
  if (real_ops.post_send == NULL) real_ops = context->ops;
  context->ops.post_send = spy_post_send;
  context->ops.post_recv = spy_post_recv;
  context->ops.req_notify_cq = spy_arm;
  context->ops.poll_cq = spy_poll;
  return context;
}

int ibv_query_device(struct ibv_context* context, struct ibv_device_attr* limits) {
  const int error = REAL(ibv_query_device)(context, limits);
  if (told("small-regions")) limits->max_mr_size = SMALL_REGION;
  return error;
}

int ibv_query_gid(struct ibv_context* context, uint8_t port, int index, union ibv_gid* gid) {
  *gid = (union ibv_gid){0};
  return told("no-gids") ? 0 : REAL(ibv_query_gid)(context, port, index, gid);
}

int ibv_modify_qp(struct ibv_qp* pair, struct ibv_qp_attr* attributes, int mask) {
  if ((mask & IBV_QP_AV) != 0) {
    trace("connect %d %d %d", attributes->ah_attr.grh.sgid_index, 128 << attributes->path_mtu,
          attributes->ah_attr.grh.traffic_class);
  }
  return REAL(ibv_modify_qp)(pair, attributes, mask);
}

enum ibv_fork_status ibv_is_fork_initialized(void) {
  return told("old-fork") ? IBV_FORK_ENABLED : REAL(ibv_is_fork_initialized)();
}

static bool is_device_memory(void* address) {
  void* driver = dlopen("libspy_driver.so", RTLD_NOW | RTLD_NOLOAD);
  bool (*ask)(void*) = driver != NULL ? dlsym(driver, "spy_is_device_memory") : NULL;
  return ask != NULL && ask(address);
}

static struct ibv_mr* refuse(int error) {
  errno = error;
  return NULL;
}

static struct ibv_mr* register_as(const char* kind, struct ibv_pd* domain, void* address,
                                  size_t size, int access) {
  const bool on_device = strcmp(kind, "host") != 0;
  if (told("small-regions") && size > SMALL_REGION) return refuse(EINVAL);
  if (on_device && told("small-bar") && in_bar != NULL) return refuse(ENOMEM);
  struct ibv_mr* region = REAL(ibv_reg_mr)(domain, address, size, access);
  if (region == NULL) return NULL;
  if (told("old-fork") && access != IBV_ACCESS_LOCAL_WRITE) madvise(address, size, MADV_DONTFORK);
  if (on_device) key_in_bar = region->lkey;
  if (on_device) in_bar = region;
  if (on_device) bar_has_dma_buf = strcmp(kind, "dma-buf") == 0;
  trace("register %s %zu %s %lu", kind, size, access == IBV_ACCESS_LOCAL_WRITE ? "local" : "remote",
        (uintptr_t)address);
  return region;
}

struct ibv_mr* ibv_reg_mr(struct ibv_pd* domain, void* address, size_t size, int access) {
  if (!is_device_memory(address)) return register_as("host", domain, address, size, access);
  return told("card-peermem") ? register_as("peermem", domain, address, size, access)
                              : refuse(EFAULT);
}

/* The spy driver's dma-buf is a file that holds the range which it was made for. */
struct ibv_mr* ibv_reg_dmabuf_mr(struct ibv_pd* domain, uint64_t offset, size_t size, uint64_t iova,
                                 int file, int access) {
  uint64_t range[2] = {0};
  if (!told("card-dma-buf")) return refuse(EOPNOTSUPP);
  if (pread(file, range, sizeof range, 0) != sizeof range || range[0] + offset != iova ||
      offset + size > range[1]) {
    return refuse(EINVAL);
  }
  return register_as("dma-buf", domain, (void*)iova, size, access);
}

int ibv_dereg_mr(struct ibv_mr* region) {
  trace("deregister %lu", (uintptr_t)region->addr);
  if (region == in_bar) in_bar = NULL;
  return REAL(ibv_dereg_mr)(region);
}
