#include "client/cli/run/link_choice.hpp"

#include "client/connection/dial.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "proto/control/link_speed.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::cli {
namespace {

using client::Lease;
using client::Transport;

// The sockets that a server names are tried only if it is on this host. Once one answers, little
// can fail, so the exchange is left to each process and a command without CUDA starts no worker.
void find_socket(Lease& lease, const LinkOffer& offer) {
  lease.socket = lease.server.path;
  if (!lease.socket.empty()) return;
  if (offer.links.boot_id().empty() || offer.links.boot_id() != boot_id()) {
    throw Absent("the server is on another host. Use --transport rdma or tcp");
  }
  std::string cause = "it has no socket";
  for (const std::string& path : offer.links.sockets()) {
    lease.socket = path;
    try {
      unix_socket::connect_to(path);
      return;
    } catch (const LinkError& error) {
      cause = error.what();
    }
  }
  throw LinkError(text("the server is on this host, but out of reach of shared memory (", cause,
                       "). Start rgpud with --socket PATH, share that folder, and give --server ",
                       "unix:PATH"));
}

void prove_rdma(const Lease& lease) {
  try {
    client::try_link(lease, Transport::kRdma);
  } catch (const Goodbye& refusal) {
    throw LinkError(text("on the server, ", refusal.what()));
  } catch (const Absent& absence) {
    if (lease.rdma_port.empty()) throw;
    throw LinkError(absence.what());
  }
}

// The lack of consent is worth a line only where RDMA could otherwise have been used.
void check_not_barred(Transport transport, const Control& control,
                      const control::Consent& consent) {
  const std::string words = why_barred(transport, control.offer.links, consent);
  if (words.empty()) return;
  if (transport == Transport::kRdma && control.offer.has_rdma && control::has_rdma())
    throw LinkError(words);
  throw Absent(words);
}

}  // namespace

std::string why_barred(Transport transport, const control::Links& links,
                       const control::Consent& consent) {
  if (std::ranges::count(links.withheld(), std::string_view(name_of(transport))) != 0)
    return "the server's --links leaves it out. Give another --transport";
  if (transport != Transport::kRdma || !links.rdma_needs_consent() || consent.plain_rdma())
    return {};
  return "it is not encrypted. If you trust all who can reach its network, start rgpud with "
         "--trusted-fabric, or give --transport rdma,tcp";
}

void choose_link(Control& control, const control::Consent& consent) {
  Lease& lease = control.lease;
  const bool has_tcp = lease.server.path.empty();
  Transport chosen{};
  try {
    chosen = client::first_that_works(lease.transports, [&](Transport transport) {
      check_not_barred(transport, control, consent);
      if (transport == Transport::kShm) return find_socket(lease, control.offer);
      if (transport == Transport::kRdma) return prove_rdma(lease);
      // The control connection is the proof.
      if (!has_tcp) throw Absent("a Unix socket carries no TCP. Give --server HOST:PORT");
    });
  } catch (const LinkError& error) {
    throw std::runtime_error(text("no link to ", lease.server.str(), " by ", error.what()));
  }
  auto finds_socket = [&] {
    try {
      find_socket(lease, control.offer);
      return true;
    } catch (const LinkError&) {
      return false;
    }
  };
  std::vector<Transport>& left = lease.transports;
  left.erase(left.begin(), std::find(left.begin(), left.end(), chosen));
  std::erase_if(left, [&](Transport later) {
    if (later == chosen) return false;
    if (!why_barred(later, control.offer.links, consent).empty()) return true;
    return later == Transport::kTcp ? !has_tcp : later == Transport::kShm && !finds_socket();
  });
}

}  // namespace rgpu::cli
