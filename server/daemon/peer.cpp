#include "server/daemon/peer.hpp"

#include <sys/socket.h>

#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"

namespace rgpu::daemon {
namespace {

using std::chrono::seconds;

constexpr seconds kHandshakeLimit{5};
constexpr std::size_t kMaxRequest = 16 << 10;
constexpr int kSendBuffer = 32 << 10;
constexpr std::size_t kMaxHandshakes = 1024;
constexpr std::size_t kMaxConnections = 4096;
constexpr std::size_t kMaxOfTenant = 1024;
constexpr std::uint64_t kRefusalsLoggedEachSecond = 50;

// The name and the origin.
std::pair<std::string, std::string> identify(int socket) try {
  int family = 0;
  socklen_t size = sizeof family;
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  if (family == AF_UNIX) {
    const std::string user = text("user ", unix_socket::peer_of(socket).uid, " of this host");
    return {user, user};
  }
  const Address address = tcp::peer_of(socket);
  return {address.str(), address.host};
} catch (const std::exception&) {
  return {"a peer that has gone", ""};
}

}  // namespace

Peer::Peer(Peers& peers, control::Loop& loop, Fd socket) : peers_(peers), timer_(loop) {
  std::tie(name_, origin_) = identify(socket.get());
  tcp::tune(socket.get());
  connection_ = std::make_shared<control::Connection>(loop, std::move(socket), kMaxRequest);
  connection_->on_failure = [this](const std::exception& error) {
    if (dynamic_cast<const tls::Failure*>(&error) != nullptr) {
      return refuse(text(error.what(), ", as it does with a token of another pool"));
    }
    if (dynamic_cast<const LinkError*>(&error) == nullptr) return refuse(error.what());
    link_failure = error.what();
    close();
  };
}

void Peer::set_deadline(seconds limit, const char* what) {
  timer_.after(limit, [this, limit, what] { refuse(text(what, " within ", limit.count(), " s")); });
}

void Peer::establish(const std::string& tenant, bool has_token) {
  if (tenant_) return;
  if (peers_.established_ >= kMaxConnections) {
    throw std::runtime_error(text("it has its limit of ", kMaxConnections, " connections"));
  }
  std::size_t& count = peers_.of_tenant_[tenant];
  if (has_token && count >= kMaxOfTenant) {
    throw std::runtime_error(
        text("tenant ", tenant, " has its limit of ", kMaxOfTenant, " connections here"));
  }
  peers_.leave_handshake(*this);
  ++count;
  ++peers_.established_;
  tenant_ = tenant;
  tcp::limit_unacknowledged_time(connection_->socket());
  setsockopt(connection_->socket(), SOL_SOCKET, SO_SNDBUF, &kSendBuffer, sizeof kSendBuffer);
}

void Peer::dismiss(const std::string& words) {
  if (std::exchange(is_leaving_, true)) return;
  if (on_close) std::exchange(on_close, nullptr)();
  timer_.after(seconds(1), [this] { close(); });
  connection_->say_goodbye(words, [this] { close(); });
}

void Peer::refuse(const std::string& reason) {
  if (is_leaving_) return;
  peers_.note_refusal(*this, reason);
  dismiss(kRefusalOfConnection + reason);
}

void Peer::close() {
  if (std::exchange(is_closed_, true)) return;
  is_leaving_ = true;
  timer_.cancel();
  connection_->close();
  if (on_close) std::exchange(on_close, nullptr)();
  peers_.remove(*this);
}

Peer& Peers::add(Fd socket) {
  if (shaking_count_ >= kMaxHandshakes) {
    const auto busiest = std::ranges::max_element(
        shaking_, {}, [](const auto& origin) { return origin.second.size(); });
    Peer& oldest = *busiest->second.begin()->second;
    oldest.refuse(text("it has its limit of ", kMaxHandshakes, " unfinished handshakes"));
    oldest.close();
  }
  auto made = std::make_unique<Peer>(*this, loop_, std::move(socket));
  Peer& peer = *(all_[++added_] = std::move(made));
  peer.number_ = added_;
  shaking_[peer.origin_][added_] = &peer;
  ++shaking_count_;
  peer.set_deadline(kHandshakeLimit, "the handshake was not complete");
  return peer;
}

void Peers::leave_handshake(const Peer& peer) {
  const auto origin = shaking_.find(peer.origin_);
  origin->second.erase(peer.number_);
  if (origin->second.empty()) shaking_.erase(origin);
  --shaking_count_;
}

void Peers::remove(Peer& peer) {
  if (peer.tenant_) {
    --of_tenant_[*peer.tenant_];
    --established_;
  } else {
    leave_handshake(peer);
  }
  loop_.post([this, number = peer.number_] { all_.erase(number); });
}

// A flood must not fill the disk.
void Peers::note_refusal(const Peer& peer, const std::string& reason) {
  ++refusals_;
  if (++recent_refusals_ <= kRefusalsLoggedEachSecond) {
    log::warn("refused ", peer.name(), ": ", reason);
    audit_.note("refused",
                {{"peer", peer.name()}, {"tenant", peer.tenant_.value_or("")}, {"reason", reason}});
  }
  if (summary_.is_set()) return;
  summary_.after(seconds(1), [this] {
    const std::uint64_t count = std::exchange(recent_refusals_, 0);
    if (count <= kRefusalsLoggedEachSecond) return;
    log::warn("refused ", count - kRefusalsLoggedEachSecond, " more connections in that second");
    audit_.note("refused_more", {{"count", text(count - kRefusalsLoggedEachSecond)}});
  });
}

}  // namespace rgpu::daemon
