#include "proto/link/verbs/lender.hpp"

#include <cerrno>
#include <numeric>

#include "proto/link/verbs/watched_memory.hpp"

namespace rgpu::verbs {
namespace {

constexpr std::uint64_t kSend = 0;
constexpr std::uint64_t kReceive = 1;
constexpr std::size_t kNoteOffset = sizeof(TransferRequest);
constexpr int kRemoteAccess = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

}  // namespace

// One registration. Its key is the remote key under a serial number, as a device may reuse the
// former.
struct Lender::Segment {
  Bytes memory;
  std::uint64_t key = 0;
  std::unique_ptr<Registration> registration;
};

class Lender::Registered final : public Region {
 public:
  Loan loan(Bytes part) const override {
    const Segment& segment =
        **std::find_if(segments.rbegin(), segments.rend(),
                       [&](const auto& one) { return one->memory.data() <= part.data(); });
    const std::size_t rest = segment.memory.size() - (part.data() - segment.memory.data());
    return {reinterpret_cast<std::uintptr_t>(part.data()), std::min(part.size(), rest),
            segment.key};
  }

  // Once changed, always changed: the program could lock what it has mapped there since.
  bool intact() const override {
    if (watched && !changed && !watched->intact()) changed = true;
    return !changed;
  }

  std::vector<std::shared_ptr<const Segment>> segments;
  std::unique_ptr<WatchedMemory> watched;
  mutable std::atomic<bool> changed = false;
};

Lender::Lender(const std::shared_ptr<Connection>& connection, bool two_sided)
    : QueuePair(connection, kMaxPieces, kMaxPieces + 1, Urgency::kSpinFirst),
      buffers_(connection->device->make_buffers(kNoteOffset + kNoteBytes)),
      two_sided_(two_sided) {}

void Lender::start(const Path& path, Endpoint peer) {
  two_sided_ = path.agreed.two_sided != 0;
  connect(path, peer, two_sided_ ? 0 : kRemoteAccess);
  if (!two_sided_) return;
  const Lock lock(mutex_);
  ibv_sge entry = buffers_.entry(0, sizeof(TransferRequest));
  ibv_recv_wr request = receive_request(kReceive, entry);
  post({&request, 1});
}

// A two-sided transfer wakes a thread, and rings several doorbells.
std::size_t Lender::shortest_loan() const { return two_sided_ ? kMaxBulk : 16 << 10; }

std::shared_ptr<Lender::Registered> Lender::register_segments(std::span<std::byte> memory) {
  Device& device = *connection().device;
  auto region = std::make_shared<Registered>();
  while (!memory.empty()) {
    const std::size_t into_page = reinterpret_cast<std::uintptr_t>(memory.data()) % kPageBytes;
    const Bytes part = memory.first(std::min(memory.size(), device.largest_region() - into_page));
    auto registration =
        device.try_register(part, IBV_ACCESS_LOCAL_WRITE | (two_sided_ ? 0 : kRemoteAccess));
    if (!registration) {
      const int error = errno;
      region.reset();
      errno = error;
      return nullptr;
    }
    const std::lock_guard lock(segments_mutex_);
    const std::uint64_t key = std::uint64_t{++last_serial_} << 32 | registration->remote_key();
    region->segments.push_back(
        std::make_shared<Segment>(Segment{part, key, std::move(registration)}));
    std::erase_if(segments_, [](const auto& entry) { return entry.second.expired(); });
    segments_[key] = region->segments.back();
    memory = memory.subspan(part.size());
  }
  return region;
}

std::shared_ptr<Region> Lender::lend_own(std::span<std::byte> memory) {
  return register_segments(memory);
}

// Where a fork cannot copy registered pages, a child loses them. That must not be the program's
// heap.
std::shared_ptr<Region> Lender::lend(std::span<std::byte> memory, Owner owner) {
  if (memory.size() < shortest_loan() ||
      (owner == Owner::kProgram && !Library::get().fork_copies_pages)) {
    return nullptr;
  }
  const std::shared_ptr<Registered> region = register_segments(memory);
  if (!region) {
    if (errno == ENOMEM || errno == EPERM) {
      connection().device->warn_of_limit("some pinned memory is copied through small buffers");
    }
    return nullptr;
  }
  if (owner == Owner::kRgpu) return region;
  region->watched = WatchedMemory::watch(memory);
  return region->watched ? region : nullptr;
}

void Lender::completed(std::uint64_t id) {
  if (id == kReceive) {
    ++receives_done_;
  } else {
    --sends_in_flight_;
  }
}

std::shared_ptr<const Lender::Segment> Lender::find(const TransferRequest& request,
                                                    std::uint64_t size) {
  const std::lock_guard lock(segments_mutex_);
  if (const auto found = segments_.find(request.key); found != segments_.end()) {
    if (std::shared_ptr<const Segment> segment = found->second.lock()) {
      const Bytes memory = segment->memory;
      const std::uint64_t offset =
          request.address - reinterpret_cast<std::uintptr_t>(memory.data());
      if (offset <= memory.size() && size <= memory.size() - offset) return segment;
    }
  }
  throw ProtocolError("the worker asked for memory that is not lent to it");
}

void Lender::send_note() {
  ibv_sge entry = buffers_.entry(kNoteOffset, kNoteBytes);
  ibv_send_wr note = send_request(kSend, entry, IBV_SEND_SIGNALED);
  ++sends_in_flight_;
  post({&note, 1});
}

void Lender::serve_one() {
  Lock lock(mutex_);
  auto await_receives = [&](std::uint64_t count) {
    receives_awaited_ += count;
    wait(lock, Wake::kOnAny, [this] { return receives_done_ >= receives_awaited_; });
  };
  await_receives(1);
  const auto request = Reader(buffers_.memory.bytes()).get<TransferRequest>();
  if (request.count == 0 || request.count > kMaxPieces) {
    throw ProtocolError("the worker asked for a transfer of too many pieces");
  }
  const auto sizes = std::span(request.sizes).first(request.count);
  const auto segment = find(request, std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0}));

  // The pieces, then the next request.
  std::array<ibv_sge, kMaxPieces + 1> entries;
  std::array<ibv_recv_wr, kMaxPieces + 1> receives;
  std::array<ibv_send_wr, kMaxPieces> sends;
  std::uint64_t address = request.address;
  for (std::size_t i = 0; i < sizes.size(); address += sizes[i++]) {
    entries[i] = {address, sizes[i], segment->registration->local_key()};
    receives[i] = receive_request(kReceive, entries[i]);
    sends[i] = send_request(kSend, entries[i], IBV_SEND_SIGNALED);
  }
  entries[sizes.size()] = buffers_.entry(0, sizeof request);
  receives[sizes.size()] = receive_request(kReceive, entries[sizes.size()]);

  if (request.direction == Direction::kToWorker) {
    post(std::span(receives).subspan(sizes.size(), 1));
    sends_in_flight_ += sizes.size();
    post(std::span(sends).first(sizes.size()));
  } else {
    post(std::span(receives).first(sizes.size() + 1));
    send_note();
    await_receives(sizes.size());
    send_note();
  }
  wait(lock, Wake::kOnAny, [this] { return sends_in_flight_ == 0; });
}

// A worker that leaves may have said why, on the channels. Their readers report it.
void Lender::serve() {
  try {
    for (;;) serve_one();
  } catch (const LinkError&) {
    if (!peer_has_left()) throw;
  }
}

}  // namespace rgpu::verbs
