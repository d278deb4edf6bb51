// The back end of QEMU's PVRDMA device on a host without RDMA. It is preloaded into QEMU in place
// of libibverbs, and does RC SEND and RECV between that process's queue pairs, by memcpy.

#include <infiniband/verbs.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#undef ibv_query_port

namespace {

struct Region : ibv_mr {
  std::uint64_t iova;
};

struct Completions : ibv_cq {
  std::deque<ibv_wc> done;
  bool armed;
};

struct Request {
  std::uint64_t id;
  std::vector<ibv_sge> entries;
};

struct QueuePair : ibv_qp {
  std::uint32_t peer;
  std::deque<Request> sends;
  std::deque<Request> receives;
};

using Lock = std::lock_guard<std::mutex>;

std::mutex mutex;
ibv_device device;
ibv_context context;
ibv_comp_channel channel;
std::map<std::uint32_t, Region*> regions;
std::map<std::uint32_t, QueuePair*> queue_pairs;
std::deque<ibv_cq*> events;
std::uint32_t next_key = 0x100;
std::uint32_t next_number = 17;

// Null unless the entry is inside its region.
char* memory_of(const ibv_sge& entry) {
  const auto found = regions.find(entry.lkey);
  if (found == regions.end()) return nullptr;
  const Region& region = *found->second;
  if (entry.addr < region.iova || entry.addr + entry.length > region.iova + region.length)
    return nullptr;
  return static_cast<char*>(region.addr) + (entry.addr - region.iova);
}

void complete(ibv_cq* queue, const QueuePair& pair, std::uint64_t id, ibv_wc_status status,
              std::size_t size) {
  auto& completions = *static_cast<Completions*>(queue);
  ibv_wc& completion = completions.done.emplace_back();
  completion.wr_id = id;
  completion.status = status;
  completion.byte_len = size;
  completion.qp_num = pair.qp_num;
  if (!completions.armed) return;
  completions.armed = false;
  events.push_back(queue);
  eventfd_write(channel.fd, 1);
}

void deliver(QueuePair& sender, QueuePair& receiver) {
  std::vector<char> bytes;
  std::size_t placed = 0;
  bool fault = false;
  for (const ibv_sge& entry : sender.sends.front().entries) {
    const char* memory = memory_of(entry);
    if (memory != nullptr) bytes.insert(bytes.end(), memory, memory + entry.length);
    fault = fault || memory == nullptr;
  }
  for (const ibv_sge& entry : receiver.receives.front().entries) {
    char* memory = memory_of(entry);
    const std::size_t count =
        memory != nullptr ? std::min<std::size_t>(entry.length, bytes.size() - placed) : 0;
    std::copy_n(bytes.data() + placed, count, memory);
    placed += count;
    fault = fault || memory == nullptr;
  }
  auto status = [&](ibv_wc_status too_long) {
    return fault ? IBV_WC_LOC_PROT_ERR : placed < bytes.size() ? too_long : IBV_WC_SUCCESS;
  };
  complete(sender.send_cq, sender, sender.sends.front().id, status(IBV_WC_REM_INV_REQ_ERR), placed);
  complete(receiver.recv_cq, receiver, receiver.receives.front().id, status(IBV_WC_LOC_LEN_ERR),
           placed);
  sender.sends.pop_front();
  receiver.receives.pop_front();
}

// A send waits for a receive, as with an rnr_retry of 7.
void pump(std::uint32_t number) {
  if (!queue_pairs.contains(number) || !queue_pairs.contains(queue_pairs[number]->peer)) return;
  QueuePair& sender = *queue_pairs[number];
  QueuePair& receiver = *queue_pairs[sender.peer];
  while (!sender.sends.empty() && !receiver.receives.empty()) deliver(sender, receiver);
}

int poll_queue(ibv_cq* queue, int most, ibv_wc* out) {
  const Lock lock(mutex);
  std::deque<ibv_wc>& done = static_cast<Completions*>(queue)->done;
  int count = 0;
  for (; count < most && !done.empty(); done.pop_front()) out[count++] = done.front();
  return count;
}

int arm_queue(ibv_cq* queue, int) {
  const Lock lock(mutex);
  static_cast<Completions*>(queue)->armed = true;
  return 0;
}

// QEMU posts one request at a time.
int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr**) {
  const Lock lock(mutex);
  static_cast<QueuePair*>(pair)->sends.push_back(
      {request->wr_id, {request->sg_list, request->sg_list + request->num_sge}});
  pump(pair->qp_num);
  return 0;
}

int post_receive(ibv_qp* pair, ibv_recv_wr* request, ibv_recv_wr**) {
  const Lock lock(mutex);
  auto& own = *static_cast<QueuePair*>(pair);
  own.receives.push_back({request->wr_id, {request->sg_list, request->sg_list + request->num_sge}});
  pump(own.peer);
  return 0;
}

}  // namespace

ibv_device** ibv_get_device_list(int* count) {
  static ibv_device* list[] = {&device, nullptr};
  std::memcpy(device.name, "loop0", sizeof "loop0");
  *count = 1;
  return list;
}

void ibv_free_device_list(ibv_device**) {}

const char* ibv_get_device_name(ibv_device* named) { return named->name; }

ibv_context* ibv_open_device(ibv_device*) {
  context.ops.poll_cq = poll_queue;
  context.ops.req_notify_cq = arm_queue;
  context.ops.post_send = post_send;
  context.ops.post_recv = post_receive;
  return &context;
}

int ibv_close_device(ibv_context*) { return 0; }

int ibv_query_device(ibv_context*, ibv_device_attr* limits) {
  *limits = {};
  limits->max_mr_size = UINT64_MAX;
  limits->max_sge = 32;
  limits->max_srq = limits->max_qp = limits->max_cq = limits->max_mr = limits->max_pd =
      limits->max_ah = 1 << 16;
  limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = 128;
  return 0;
}

int ibv_query_port(ibv_context*, std::uint8_t, _compat_ibv_port_attr* compatible) {
  auto& port = *reinterpret_cast<ibv_port_attr*>(compatible);
  port.state = IBV_PORT_ACTIVE;
  port.max_mtu = port.active_mtu = IBV_MTU_1024;
  port.gid_tbl_len = 16;
  port.pkey_tbl_len = 1;
  port.phys_state = 5;
  return 0;
}

// QEMU looks up both of the guest's GIDs here, and spins for ever unless each is at an index above
// 0.
int ibv_query_gid(ibv_context*, std::uint8_t, int index, ibv_gid* gid) {
  static constexpr ibv_gid kGids[] = {
      {},
      {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 51, 100, 1}},
      {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0x50, 0x54, 0, 0xff, 0xfe, 0x12, 0x34, 0x56}}};
  *gid = kGids[index <= 2 ? index : 0];
  return index <= 2 ? 0 : -1;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context*) {
  channel.fd = eventfd(0, EFD_SEMAPHORE);
  return &channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel*) { return 0; }

int ibv_get_cq_event(ibv_comp_channel*, ibv_cq** queue, void** queue_context) {
  eventfd_t unused = 0;
  if (eventfd_read(channel.fd, &unused) != 0) return -1;
  const Lock lock(mutex);
  *queue = events.front();
  *queue_context = nullptr;
  events.pop_front();
  return 0;
}

void ibv_ack_cq_events(ibv_cq*, unsigned) {}

ibv_pd* ibv_alloc_pd(ibv_context* owner) { return new ibv_pd{owner, 0}; }

int ibv_dealloc_pd(ibv_pd* domain) {
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd*, void* address, std::size_t size, std::uint64_t iova, unsigned) {
  const Lock lock(mutex);
  auto* region = new Region{};
  region->addr = address;
  region->length = size;
  region->iova = iova;
  region->lkey = next_key++;
  return regions[region->lkey] = region;
}

int ibv_dereg_mr(ibv_mr* region) {
  const Lock lock(mutex);
  regions.erase(region->lkey);
  delete static_cast<Region*>(region);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* owner, int, void*, ibv_comp_channel*, int) {
  auto* queue = new Completions{};
  queue->context = owner;
  return queue;
}

// The queue is kept, as an event may name it.
int ibv_destroy_cq(ibv_cq* queue) {
  const Lock lock(mutex);
  static_cast<Completions*>(queue)->done.clear();
  return 0;
}

ibv_qp* ibv_create_qp(ibv_pd*, ibv_qp_init_attr* wanted) {
  const Lock lock(mutex);
  auto* pair = new QueuePair{};
  pair->context = &context;
  pair->send_cq = wanted->send_cq;
  pair->recv_cq = wanted->recv_cq;
  pair->qp_num = next_number++;
  return queue_pairs[pair->qp_num] = pair;
}

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  const Lock lock(mutex);
  if ((mask & IBV_QP_STATE) != 0) pair->state = attributes->qp_state;
  if ((mask & IBV_QP_DEST_QPN) != 0) static_cast<QueuePair*>(pair)->peer = attributes->dest_qp_num;
  return 0;
}

int ibv_query_qp(ibv_qp* pair, ibv_qp_attr* attributes, int, ibv_qp_init_attr*) {
  attributes->qp_state = pair->state;
  return 0;
}

int ibv_destroy_qp(ibv_qp* pair) {
  const Lock lock(mutex);
  queue_pairs.erase(pair->qp_num);
  delete static_cast<QueuePair*>(pair);
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd*, ibv_ah_attr*) {
  errno = EOPNOTSUPP;
  return nullptr;
}

ibv_srq* ibv_create_srq(ibv_pd*, ibv_srq_init_attr*) {
  errno = EOPNOTSUPP;
  return nullptr;
}
