#include "client/memory/mirrors.hpp"

#include "proto/wire/mirrors/snapshot.hpp"

namespace rgpu::client {
namespace {

bool is_there(const Mirror& mirror) { return !mirror.is_programs || is_mapped(mirror.memory); }

}  // namespace

Mirror::~Mirror() {
  if (set == nullptr) return;
  set->remove(*this);
  const std::uint64_t start = page_ceiling(address());
  const std::uint64_t end = page_floor(address() + memory.size());
  if (is_managed && start < end) {
    madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
    mprotect(reinterpret_cast<void*>(start), end - start, PROT_NONE);
  }
}

// The driver can give a freed address to one thread before another has the reply to its free.
std::shared_ptr<Mirror> Mirrors::add(std::span<std::byte> memory) {
  auto mirror = std::make_shared<Mirror>();
  mirror->memory = memory;
  mirror->reader = Mirror::Reader::kShared;
  for (;;) {
    const auto above = own_.lower_bound(mirror->address() + memory.size());
    if (above == own_.begin() || !overlap(std::prev(above)->second->memory, memory)) break;
    remove(*std::prev(above)->second);
  }
  synced_.clear(mirror->address(), memory.size());
  own_[mirror->address()] = mirror.get();
  mirror->set = this;
  return mirror;
}

std::shared_ptr<Mirror> Mirrors::borrow(std::span<std::byte> memory) {
  auto mirror = std::make_shared<Mirror>();
  mirror->memory = memory;
  mirror->reader = Mirror::Reader::kGraphs;
  mirror->is_programs = mirror->is_borrowed = true;
  borrowed_.push_back(mirror.get());
  mirror->set = this;
  return mirror;
}

bool Mirrors::borrows(Bytes memory) const {
  return std::any_of(borrowed_.begin(), borrowed_.end(),
                     [&](const Mirror* mirror) { return overlap(mirror->memory, memory); });
}

// The worker keeps its copy of borrowed memory for the next launch, so the last synced copy stays
// too.
void Mirrors::remove(Mirror& mirror) {
  mirror.set = nullptr;
  if (mirror.is_borrowed) {
    borrowed_.erase(std::find(borrowed_.begin(), borrowed_.end(), &mirror));
  } else {
    own_.erase(mirror.address());
    synced_.clear(mirror.address(), mirror.memory.size());
  }
}

void Mirrors::keep_unsent(Buffer& body) {
  unsent_.push_back(std::move(body));
  ++frames_;
}

void Mirrors::compare(const Mirror& mirror, Bytes part, Buffer& body) {
  if (mirror.reader == Mirror::Reader::kShared || !is_there(mirror)) return;
  synced_.compare(reinterpret_cast<std::uint64_t>(part.data()), part, body,
                  [this](Buffer& full) RGPU_LOCKED { keep_unsent(full); });
}

// All comparing is done before the lock is released, after which the memory may be gone. Mapped
// memory is read first and sent last, as a flag there may announce the rest.
void Mirrors::send(Lock& lock, Mirror::Reader up_to, bool polled) {
  std::vector<Snapshot::Part> mapped;
  auto is_mapped_one = [](const Mirror& mirror) {
    return mirror.is_exposed && mirror.reader == Mirror::Reader::kKernels;
  };
  for (const auto& [address, mirror] : own_) {
    if (is_mapped_one(*mirror) && is_there(*mirror)) mapped.push_back({address, mirror->memory});
  }
  const Snapshot snapshot(synced_, mapped);
  if (polled && snapshot.empty()) return;

  Buffer body;
  for (const auto& [address, mirror] : own_) {
    if (mirror->reader <= up_to && !is_mapped_one(*mirror)) compare(*mirror, mirror->memory, body);
  }
  for (const Mirror* mirror : borrowed_) {
    if (mirror->reader <= up_to) compare(*mirror, mirror->memory, body);
  }
  snapshot.put(body, [this](Buffer& full) RGPU_LOCKED { keep_unsent(full); });
  drain(lock, body);
}

void Mirrors::poll(Lock& lock) {
  send(lock, Mirror::Reader::kGraphs, true);
  connection_.send_side(lock, {FrameType::kPoll});
}

std::size_t Mirrors::polled_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [address, mirror] : own_) {
    if (!mirror->is_managed && mirror->reader != Mirror::Reader::kShared)
      bytes += mirror->memory.size();
  }
  return bytes;
}

void Mirrors::add_flag(Lock& lock, std::uint64_t address) {
  if (!synced_.add_flag(address)) return;
  Buffer sign;
  sign.put(Change{address, 0});
  drain(lock, sign);
}

void Mirrors::send(Lock& lock, const Mirror& mirror, Bytes part) {
  Buffer body;
  compare(mirror, part, body);
  drain(lock, body);
}

void Mirrors::drain(Lock& lock, Buffer& last) {
  if (!last.empty()) keep_unsent(last);
  for (const std::uint64_t wanted = frames_; sent_ < wanted;) {
    if (std::exchange(sending_, true)) {
      connection_.changed().wait(lock);
      continue;
    }
    const Buffer body = std::move(unsent_.front());
    unsent_.pop_front();
    count(connection_.counters(), &Counters::bytes_copied_by_cpu, body.size());
    connection_.send_side(lock, {FrameType::kChanges, body.bytes()});
    ++sent_;
    sending_ = false;
    connection_.changed().notify_all();
  }
}

const Mirror* Mirrors::around(const Change& change) const {
  auto holds = [&](const Mirror* mirror) {
    const std::uint64_t offset = change.address - mirror->address();
    return offset < mirror->memory.size() && change.size <= mirror->memory.size() - offset;
  };
  const auto above = own_.upper_bound(change.address);
  if (above != own_.begin() && holds(std::prev(above)->second)) return std::prev(above)->second;
  const auto found = std::find_if(borrowed_.begin(), borrowed_.end(), holds);
  return found != borrowed_.end() ? *found : nullptr;
}

void Mirrors::receive(Reader body) {
  count(connection_.counters(), &Counters::bytes_copied_by_cpu, body.rest().size());
  const Mirror* seen = nullptr;
  bool writable = false;
  synced_.receive(body, [&](const Change& change, Bytes difference) RGPU_LOCKED {
    const Mirror* mirror = around(change);
    if (std::exchange(seen, mirror) != mirror) writable = mirror != nullptr && is_there(*mirror);
    synced_.apply(change, difference,
                  writable ? reinterpret_cast<std::byte*>(change.address) : nullptr);
  });
}

}  // namespace rgpu::client
