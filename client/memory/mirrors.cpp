#include "client/memory/mirrors.hpp"

#include "client/memory/mirroring/written_pages.hpp"
#include "proto/base/system_file.hpp"
#include "proto/wire/mirrors/snapshot.hpp"

namespace rgpu::client {
namespace {

bool is_there(const Mirror& mirror) { return !mirror.is_programs || is_mapped(mirror.memory); }

bool is_compared(const Mirror& mirror) {
  return mirror.set != nullptr && mirror.reader != Mirror::Reader::kShared && is_there(mirror);
}

}  // namespace

// One thread's turn to find changes and send them. Frames leave as they fill, so that they take
// little memory. The lock is released meanwhile, but no other thread can take memory for unchanged
// whose changes this one still has.
class Mirrors::Sender {
 public:
  Sender(Mirrors& mirrors, Lock& lock, const char* caller) RGPU_LOCKED : mirrors_(mirrors),
                                                                         lock_(lock),
                                                                         caller_(caller) {
    connection().changed().wait(lock, [&]() RGPU_LOCKED { return !mirrors.has_sender_; });
    mirrors.has_sender_ = true;
    if (connection().costs() != nullptr) began_ = Costs::Clock::now();
  }
  Sender(const Sender&) = delete;

  ~Sender() {
    assume_locked();
    constexpr std::chrono::microseconds kWorthTelling{10};
    mirrors_.has_sender_ = false;
    if (has_unlocked_) connection().changed().notify_all();
    count(connection().counters(), &Counters::bytes_compared, compared_);
    Costs* costs = connection().costs();
    if (costs != nullptr && compared_or_listed_ && Costs::Clock::now() - began_ > kWorthTelling)
      costs->add(caller_, Why::kComparing, began_, {});
  }

  // The mirror may have ended when this returns.
  void compare(Mirror& mirror, Bytes part) RGPU_LOCKED {
    if (!is_compared(mirror)) return;
    note_reading(mirror);
    if (!mirror.written && part.size() <= kLongestPiece && body_.size() <= kFullBody)
      return compare(part);
    const std::weak_ptr<Mirror> alive = mirror.weak_from_this();
    std::vector<Bytes> pieces;
    if (mirror.written) {
      mirror.written->list(part, true, [&](Bytes piece) { pieces.push_back(piece); });
    } else {
      pieces.push_back(part);
    }
    for (Bytes rest : pieces) {
      while (!rest.empty()) {
        if (body_.size() > kFullBody) {
          send(body_);
          if (alive.expired() || !is_compared(mirror)) return;
        }
        const Bytes piece = rest.first(std::min(rest.size(), kLongestPiece));
        compare(piece);
        rest = rest.subspan(piece.size());
      }
    }
  }

  Snapshot snapshot_of_mapped_memory() RGPU_LOCKED {
    std::vector<WrittenPages*> written;
    for (const auto& [address, mirror] : mirrors_.own_) {
      if (!mirror->is_exposed() || mirror->reader != Mirror::Reader::kKernels || !is_there(*mirror))
        continue;
      note_reading(*mirror);
      mapped_.push_back({address, mirror->memory});
      written.push_back(mirror->written.get());
    }
    // What a later pass finds was written after the first protected its pages, and so stays listed
    // even if it is held back.
    return {mirrors_.synced_, mapped_,
            [&](std::size_t part, bool is_first_pass, const Snapshot::Read& read) {
              auto counted = [&](Bytes piece) {
                compared_ += piece.size();
                read(piece);
              };
              if (written[part] == nullptr) return counted(mapped_[part].memory);
              written[part]->list(mapped_[part].memory, is_first_pass, counted);
            }};
  }

  bool is_in_snapshot(std::uint64_t address) const {
    return std::ranges::binary_search(mapped_, address, {}, &Snapshot::Part::address);
  }

  void put(const Snapshot& snapshot) RGPU_LOCKED {
    snapshot.put(body_, [this](Buffer& full) RGPU_LOCKED { send(full); });
  }

  void finish() RGPU_LOCKED {
    for (const Change& sign : std::exchange(mirrors_.signs_, {})) {
      if (body_.size() + sizeof sign > kMaxBody) send(body_);
      body_.put(sign);
    }
    if (!body_.empty()) send(body_);
  }

 private:
  // A piece's changes fit into a body that is not full, so comparing it sends nothing.
  static constexpr std::size_t kLongestPiece = 64 << 10;
  static constexpr std::size_t kFullBody = kMaxBody - 2 * kLongestPiece;

  Connection& connection() const { return mirrors_.connection_; }

  void note_reading(const Mirror& mirror) {
    compared_or_listed_ = true;
    if (mirror.memory.size() >= WrittenPages::kLeastBytes && !mirror.is_borrowed &&
        !(mirror.written && mirror.written->are_tracked())) {
      caller_ = "comparison without page tracking";
    }
  }

  void compare(Bytes piece) RGPU_LOCKED {
    compared_ += piece.size();
    mirrors_.synced_.compare(reinterpret_cast<std::uint64_t>(piece.data()), piece, body_, {});
  }

  void send(Buffer& body) RGPU_LOCKED {
    const auto before = Costs::Clock::now();
    has_unlocked_ = true;
    ++mirrors_.frames_;
    count(connection().counters(), &Counters::bytes_copied_by_cpu, body.size());
    connection().send_side(lock_, {FrameType::kChanges, body.bytes()});
    body.clear();
    began_ += Costs::Clock::now() - before;
  }

  Mirrors& mirrors_;
  Lock& lock_;
  const char* caller_;
  Buffer body_;
  std::vector<Snapshot::Part> mapped_;
  Costs::Clock::time_point began_;  // later by the time spent sending
  std::uint64_t compared_ = 0;
  bool compared_or_listed_ = false;
  bool has_unlocked_ = false;
};

Mirror::Mirror() = default;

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

Mirrors::Mirrors(Connection& connection) : connection_(connection) {}
Mirrors::~Mirrors() = default;

// The driver can give a freed address to one thread before another has the reply to its free.
std::shared_ptr<Mirror> Mirrors::add(std::span<std::byte> memory) {
  auto mirror = std::make_shared<Mirror>();
  mirror->memory = memory;
  mirror->reader = Mirror::Reader::kShared;
  for (ByAddress* list : {&own_, &dormant_}) {
    for (;;) {
      const auto above = list->lower_bound(mirror->address() + memory.size());
      if (above == list->begin() || !overlap(std::prev(above)->second->memory, memory)) break;
      remove(*std::prev(above)->second);
    }
  }
  synced_.clear(mirror->address(), memory.size());
  own_[mirror->address()] = mirror.get();
  mirror->set = this;
  return mirror;
}

// On RDMA the card writes into pinned memory, and another userfaultfd watches the program's.
void Mirrors::track(Mirror& mirror) {
  constexpr std::size_t kWorthReadingMappings = 1 << 20;
  const Registrar* registrar = connection_.registrar();
  const std::size_t size = mirror.memory.size();
  if (size < (mirror.is_programs ? kWorthReadingMappings : WrittenPages::kLeastBytes) ||
      mirror.set == nullptr || (registrar != nullptr && !registrar->worker_maps())) {
    return;
  }
  if (!tracker_) tracker_ = std::make_unique<PageTracker>();
  if (!tracker_->works()) return;
  if (!mirror.is_programs || is_in_private_anonymous_mapping(page_ceiling(mirror.address()),
                                                             page_floor(mirror.address() + size))) {
    mirror.written = std::make_unique<WrittenPages>(*tracker_, mirror.memory);
  }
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
  mirror.written.reset();
  if (mirror.is_borrowed) {
    borrowed_.erase(std::find(borrowed_.begin(), borrowed_.end(), &mirror));
  } else {
    (mirror.is_dormant ? dormant_ : own_).erase(mirror.address());
    synced_.clear(mirror.address(), mirror.memory.size());
  }
}

void Mirrors::set_dormant(Mirror& mirror, bool is_dormant) {
  if (mirror.set == nullptr || mirror.is_dormant == is_dormant) return;
  signs_.push_back(SyncedCopy::dormancy_sign(mirror.address(), is_dormant));
  mirror.is_dormant = is_dormant;
  (is_dormant ? dormant_ : own_).insert((is_dormant ? own_ : dormant_).extract(mirror.address()));
}

// Mapped memory is read first and sent last, as a flag there may announce the rest.
void Mirrors::send(Lock& lock, Mirror::Reader up_to, const char* caller, bool polled) {
  Sender sender(*this, lock, caller);
  const Snapshot snapshot = sender.snapshot_of_mapped_memory();
  if (polled && snapshot.empty()) return;

  for (auto next = own_.begin(); next != own_.end();) {
    const auto [address, mirror] = *next;
    const std::uint64_t frames = frames_;
    if (mirror->reader <= up_to && !sender.is_in_snapshot(address))
      sender.compare(*mirror, mirror->memory);
    next = frames == frames_ ? std::next(next) : own_.upper_bound(address);
  }
  std::vector<std::weak_ptr<Mirror>> borrowed;
  for (Mirror* mirror : borrowed_) {
    if (mirror->reader <= up_to) borrowed.push_back(mirror->weak_from_this());
  }
  for (const std::weak_ptr<Mirror>& alive : borrowed) {
    if (Mirror* mirror = alive.lock().get()) sender.compare(*mirror, mirror->memory);
  }
  sender.put(snapshot);
  sender.finish();
}

void Mirrors::send(Lock& lock, Mirror& mirror, Bytes part, const char* caller) {
  const std::weak_ptr<Mirror> alive = mirror.weak_from_this();
  Sender sender(*this, lock, caller);
  if (!alive.expired()) sender.compare(mirror, part);
  sender.finish();
}

void Mirrors::flush(Lock& lock) { Sender(*this, lock, nullptr).finish(); }

void Mirrors::poll(Lock& lock) {
  send(lock, Mirror::Reader::kGraphs, "polling of mapped memory", true);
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
  signs_.push_back({address, 0});
  flush(lock);
}

const Mirror* Mirrors::around(const Change& change) const {
  auto holds = [&](const Mirror* mirror) {
    const std::uint64_t offset = change.address - mirror->address();
    return offset < mirror->memory.size() && change.size <= mirror->memory.size() - offset;
  };
  for (const ByAddress* list : {&own_, &dormant_}) {
    const auto above = list->upper_bound(change.address);
    if (above != list->begin() && holds(std::prev(above)->second)) return std::prev(above)->second;
  }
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
