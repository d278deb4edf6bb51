#include "proto/control/revocation_relay.hpp"

namespace rgpu::control {
namespace {

// Where the next page starts, if there may be one.
std::optional<std::uint64_t> id_after(const Revocations& page) {
  if (page.size() < kRevocationsInPage || page.rbegin()->first == UINT64_MAX) return std::nullopt;
  return page.rbegin()->first + 1;
}

}  // namespace

void RevocationRelay::add_server(const Address& address, const std::optional<std::string>& digest) {
  const auto same = digest ? std::ranges::find(groups_, digest, &Group::digest) : groups_.end();
  Group& group = same != groups_.end() ? *same : groups_.emplace_back(Group{digest});
  group.lines.emplace_back(loop_, address, token_);
}

bool RevocationRelay::start(Callback then) {
  then_ = std::move(then);
  const std::string own = digest_of(carried_.known);
  for (Group& group : groups_) {
    group.is_read = group.digest == own;
    if (group.is_read) {
      group.held = carried_.known;
    } else {
      read(group, 0);
    }
  }
  return awaited_ != 0;
}

void RevocationRelay::ask(Line& line, const Gossip& gossip,
                          const std::function<void(const GossipReply&)>& then) {
  line.on_trouble = [this](const Trouble&) {
    --awaited_;
    advance();
  };
  line.on_response = [this, then](const Response& response) {
    then(response.gossip_reply());
    --awaited_;
    advance();
  };
  Request request;
  *request.mutable_gossip() = gossip;
  ++awaited_;
  line.ask(request);
}

void RevocationRelay::read(Group& group, std::uint64_t from) {
  Gossip gossip;
  gossip.set_wanted_from(from);
  ask(group.lines.front(), gossip, [this, &group](const GossipReply& answer) {
    const Revocations page = unpacked(answer.wanted());
    group.held.insert(page.begin(), page.end());
    for (const auto& entry : page) has_learned_ |= carried_.known.insert(entry).second;
    if (const auto next = id_after(page)) return read(group, *next);
    group.is_read = true;
    group.lines.front().close();
  });
}

void RevocationRelay::give(Line& line, const std::shared_ptr<const Revocations>& lacking,
                           std::uint64_t from) {
  Gossip gossip;
  gossip.set_given(packed(*lacking, from, kRevocationsInPage));
  ask(line, gossip,
      [this, &line, lacking, next = id_after(unpacked(gossip.given()))](const GossipReply&) {
        next ? give(line, lacking, *next) : line.close();
      });
}

void RevocationRelay::advance() {
  if (awaited_ == 0 && !std::exchange(is_giving_, true)) {
    if (has_learned_ && carried_.keep) carried_.keep(carried_.known);
    for (Group& group : groups_) {
      const auto lacking = std::make_shared<Revocations>();
      std::ranges::set_difference(carried_.known, group.held,
                                  std::inserter(*lacking, lacking->end()));
      if (!group.is_read || lacking->empty()) continue;
      for (Line& line : group.lines) give(line, lacking, 0);
    }
  }
  if (awaited_ == 0) std::exchange(then_, nullptr)();
}

}  // namespace rgpu::control
