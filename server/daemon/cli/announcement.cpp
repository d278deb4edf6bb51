#include "server/daemon/cli/announcement.hpp"

#include "proto/control/cli/status_views.hpp"
#include "proto/control/discovery.hpp"
#include "server/common/places.hpp"

namespace rgpu::daemon {
namespace {

using control::Contact;

// A name often has an address of each family for each of its servers, which listen on one.
bool is_reached_by_other_family(const Contact& missed, const std::list<Contact>& all) {
  std::ptrdiff_t surplus = 0;
  for (const Contact& other : all) {
    if (other.order != missed.order) continue;
    surplus += other.is_ipv6() == missed.is_ipv6() ? -1 : other.response ? 1 : 0;
  }
  return missed.trouble.value().kind == control::Trouble::kUnreachable && surplus >= 0;
}

}  // namespace

std::vector<Receipt> announce_revocation(state::Tokens& tokens, std::uint64_t id,
                                         const std::vector<Address>& servers) {
  tls::load(parts_folder() / tls::kModuleFile);
  const control::Revocations& all = tokens.revocations().all;
  control::Request request;
  request.mutable_gossip()->set_given(control::packed(all, id, 1));
  control::Loop loop;
  control::Discovery discovery(loop, servers, tokens.errand_token(), {all});
  discovery.waits_for_all = true;
  discovery.run(request);

  std::vector<Receipt> receipts;
  for (const Contact& contact : discovery.contacts) {
    if (contact.response) {
      receipts.push_back(
          {contact.name(), control::shown(contact.response->gossip_reply().failure())});
    } else if (!is_reached_by_other_family(contact, discovery.contacts)) {
      receipts.push_back({contact.name(), contact.trouble.value().cause});
    }
  }
  return receipts;
}

}  // namespace rgpu::daemon
