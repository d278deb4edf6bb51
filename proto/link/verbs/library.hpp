// libibverbs, opened at run time so that rgpu starts where it is absent. Posting, polling and
// arming are inline functions of its header, which go through the device's context.
#pragma once

#include <infiniband/verbs.h>

#include <string>

namespace rgpu::verbs {

#define RGPU_VERBS_FUNCTIONS(X) \
  X(get_device_list)            \
  X(free_device_list)           \
  X(open_device)                \
  X(close_device)               \
  X(query_device)               \
  X(query_port)                 \
  X(query_gid)                  \
  X(fork_init)                  \
  X(alloc_pd)                   \
  X(dealloc_pd)                 \
  X(reg_mr)                     \
  X(dereg_mr)                   \
  X(create_comp_channel)        \
  X(destroy_comp_channel)       \
  X(get_cq_event)               \
  X(ack_cq_events)              \
  X(create_cq)                  \
  X(destroy_cq)                 \
  X(create_qp)                  \
  X(modify_qp)                  \
  X(destroy_qp)                 \
  X(wc_status_str)

struct Library {
  // Loads it once. Throws LinkError.
  static const Library& get();

  // RGPU_VERBS_LIBRARY, or the installation's private one if it has that, or libibverbs.so.1.
  static std::string path();
  static bool is_private();

  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name
#define RGPU_DECLARE(name) decltype(&::ibv_##name) name = nullptr;
  RGPU_VERBS_FUNCTIONS(RGPU_DECLARE)
  RGPU_DECLARE(reg_dmabuf_mr)  // null before rdma-core 34
#undef RGPU_DECLARE

  // From Linux 5.12 on, a fork copies registered pages for the child. Before that they must be kept
  // out of the child, or the parent's next write would move them from under the device.
  bool fork_copies_pages = false;
};

}  // namespace rgpu::verbs
