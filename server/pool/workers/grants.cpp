#include "server/pool/workers/grants.hpp"

#include "server/pool/ledger.hpp"

namespace rgpu::pool {
namespace {

constexpr std::chrono::seconds kLongestWait{5};

// Longer than a client keeps back a free: see client/connection/command_stream.hpp.
constexpr std::chrono::milliseconds kSecondLook{30};
constexpr std::chrono::milliseconds kLongestLook{300};

// Goes with a grant, so that a run of small allocations asks once.
constexpr std::uint64_t kMostExtra = 64 << 20;

}  // namespace

void Grants::serve(Lease& lease, Worker& worker) {
  worker.line->read(sizeof(Petition), [this, &lease, &worker](Bytes bytes) {
    const auto ask = Reader(bytes).get<Petition>();
    if (ask.account >= kAccounts || ask.kind < Petition::kTake || ask.kind > Petition::kRoom) {
      throw ProtocolError("a worker's question is not known");
    }
    answer({&lease, &worker, worker.line, ask});
  });
}

// A new context has taken memory, and what was measured before may be free by now.
bool Grants::needs_measuring(const Question& question, std::uint64_t room) const {
  const auto& [kind, account, bytes] = question.ask;
  if (question.is_measured || !watcher_.is_running() || account == kPinnedAccount ||
      room == kNoLimit)
    return false;
  if (question.worker->tally()->contexts_made != question.worker->contexts_measured) return true;
  return kind == Petition::kTake && bytes > room &&
         std::ranges::any_of(question.lease->workers, [&](const Worker& worker) {
           return worker.overhead[device_of(question.ask.account)] != 0;
         });
}

// Without rgpu, a process's memory is free by the time that the next one starts.
bool Grants::is_about_to_be_freed(const Question& question) const {
  if (Clock::now() > question.asked + kLongestWait) return false;
  const Account account = question.ask.account;
  const std::uint32_t device = device_of(account);
  auto frees_some = [&](const Worker& worker) {
    const std::uint64_t on_device = worker.granted[firm_account(device)] |
                                    worker.granted[soft_account(device)] | worker.overhead[device];
    return worker.is_leaving &&
           (account == kPinnedAccount ? worker.granted[account] : on_device) != 0;
  };
  if (question.lease->reserves() && account != kPinnedAccount)
    return std::ranges::any_of(question.lease->workers, frees_some);
  return std::ranges::any_of(pool_.leases, [&](const auto& entry) {
    const Lease& other = entry.second;
    return (other.has_ended && other.reserves()) || std::ranges::any_of(other.workers, frees_some);
  });
}

// Another process of the lease may have freed the memory, and not yet have said so.
bool Grants::may_be_kept_back(const Question& question) const {
  if (!question.lease->reserves()) return false;
  const Clock::duration waited = Clock::now() - question.asked;
  return std::ranges::any_of(question.lease->workers, [&](const Worker& other) {
    if (&other == question.worker || other.tally() == nullptr) return false;
    return (question.ask.kind == Petition::kTake && waited < kSecondLook) ||
           (other.tally()->frees_follow != 0 && waited < kLongestLook);
  });
}

void Grants::answer(const Question& question) {
  if (question.line.expired()) return;
  if (is_paused) return parked_.push_back(question);
  Lease& lease = *question.lease;
  Worker& worker = *question.worker;
  const auto [kind, account, bytes] = question.ask;
  auto room_now = [&] { return Ledger(pool_).room(lease, worker, question.ask.account); };
  std::uint64_t room = kind == Petition::kForce ? kNoLimit : room_now();
  if (room != kNoLimit && (kind == Petition::kRoom || bytes > room)) {
    take_back_spare(pool_);
    room = room_now();
  }
  if (needs_measuring(question, room)) {
    Question again = question;
    again.is_measured = worker.is_settled = true;
    return watcher_.measure([this, again] { answer(again); });
  }
  const bool fits =
      bytes <= room && bytes <= kMostInAccount - std::min(kMostInAccount, worker.granted[account]);
  if ((!fits || (kind == Petition::kRoom && room != kNoLimit)) && is_about_to_be_freed(question)) {
    return parked_.push_back(question);
  }
  if ((!fits || kind == Petition::kRoom) && may_be_kept_back(question)) {
    if (!pause_.is_set()) pause_.after(kSecondLook / 3, [this] { retry(); });
    return parked_.push_back(question);
  }
  if (kind != Petition::kRoom && fits) {
    const std::uint64_t extra =
        kind == Petition::kTake ? std::min(kMostExtra, (room - bytes) / 4) : 0;
    add_to_grant(worker, account, bytes + extra);
    worker.tally()->spare[account] += extra;
  }
  if (!fits) ++pool_.counts[lease.who.tenant].allocations_refused;
  worker.line->write(bytes_of(kind == Petition::kRoom ? room : std::uint64_t{fits}));
  serve(lease, worker);
}

void Grants::retry() {
  for (const Question& question : std::exchange(parked_, {})) answer(question);
}

}  // namespace rgpu::pool
