#include "proto/control/discovery.hpp"

#include <netdb.h>

#include <mutex>
#include <set>

#include "proto/base/quiet_thread.hpp"
#include "proto/base/text.hpp"

namespace rgpu::control {
namespace {

constexpr std::chrono::milliseconds kStragglersLimit{900};

// Returns getaddrinfo's error.
int resolve(const Address& named, int flags, std::vector<Address>& addresses) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  wanted.ai_flags = flags;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(named.host.c_str(), nullptr, &wanted, &first)) return error;
  for (const addrinfo* next = first; next != nullptr; next = next->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(next->ai_addr, next->ai_addrlen, host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
    if (std::ranges::count(addresses, host.data(), &Address::host) == 0)
      addresses.push_back({host.data(), named.port});
  }
  freeaddrinfo(first);
  return 0;
}

}  // namespace

// getaddrinfo takes no time-out, so its thread may outlast the call.
struct Discovery::Mailbox {
  std::mutex mutex;
  Discovery* owner = nullptr;
};

std::string Contact::name() const {
  return !line || line->address().host == named.host
             ? named.str()
             : text(named.str(), " (", line->address().host, ")");
}

const Status* Contact::status() const {
  if (!response) return nullptr;
  return response->has_status()  ? &response->status()
         : response->has_offer() ? &response->offer().server()
                                 : nullptr;
}

Discovery::Discovery(Loop& loop, const std::vector<Address>& servers, std::optional<Token> token,
                     CarriedRevocations carried)
    : loop_(loop), token_(std::move(token)), mailbox_(std::make_shared<Mailbox>()), timer_(loop) {
  mailbox_->owner = this;
  if (token_) relay_.emplace(loop, *token_, std::move(carried));
  for (std::set<std::string> seen; const Address& server : servers) {
    if (seen.insert(server.str()).second) contacts.push_back({server, contacts.size(), nullptr});
  }
}

Discovery::~Discovery() {
  const std::lock_guard lock(mailbox_->mutex);
  mailbox_->owner = nullptr;
}

void Discovery::start(std::function<Request(bool)> request) {
  request_ = std::move(request);
  started_ = Clock::now();
  for (Contact& contact : contacts) look_up(contact);
  timer_.after(kStragglersLimit, [this] {
    timer_.after(kAnswerLimit - kStragglersLimit, [this] {
      for (Contact& contact : contacts) {
        if (!contact.line && !contact.trouble) contact.trouble = {Trouble::kUnreachable, kNoAnswer};
      }
      changed();
    });
    changed();
  });
}

void Discovery::run(const Request& request) {
  on_change = [this] {
    if (is_over_) loop_.stop();
  };
  start([request](bool) { return request; });
  loop_.run();
  on_change = nullptr;
  for (Contact& contact : contacts) {
    if (contact.response || contact.trouble) continue;
    contact.trouble = {Trouble::kUnreachable, "no answer in 0.9 s"};
    if (contact.line) contact.line->close();
  }
}

void Discovery::look_up(Contact& contact) {
  if (!contact.named.path.empty()) return add_addresses(contact, {contact.named});
  if (std::vector<Address> numeric; resolve(contact.named, AI_NUMERICHOST, numeric) == 0)
    return add_addresses(contact, numeric);
  quiet_thread([mailbox = mailbox_, named = contact.named, &contact] {
    std::vector<Address> addresses;
    const int error = resolve(named, 0, addresses);
    const std::lock_guard lock(mailbox->mutex);
    if (mailbox->owner == nullptr) return;
    mailbox->owner->loop_.post([mailbox, &contact, addresses, error] {
      Discovery* owner = mailbox->owner;
      if (owner == nullptr || contact.trouble) return;
      if (error == 0) return owner->add_addresses(contact, addresses);
      contact.trouble = {Trouble::kUnreachable, gai_strerror(error)};
      owner->changed();
    });
  }).detach();
}

// Further addresses go in front, where a walk over the contacts does not meet them.
void Discovery::add_addresses(Contact& contact, const std::vector<Address>& addresses) {
  const bool is_only = contacts.size() == 1 && addresses.size() == 1;
  for (const Address& address : addresses) {
    Contact& own = !contact.line
                       ? contact
                       : contacts.emplace_front(Contact{contact.named, contact.order, nullptr});
    own.line = std::make_unique<Line>(loop_, address, token_);
    own.line->on_response = [this, &own, asked = Clock::now()](const Response& response) {
      if (own.delay == Clock::duration{}) own.delay = Clock::now() - asked;
      own.response = response;
      own.trouble.reset();
      changed();
    };
    own.line->on_trouble = [this, &own](const Trouble& trouble) {
      own.trouble = trouble;
      own.response.reset();
      changed();
    };
    own.line->ask(request_(is_only));
  }
}

void Discovery::changed() {
  auto has_responded = [](const Contact& contact) { return contact.response.has_value(); };
  auto is_heard = [](const Contact& contact) { return contact.response || contact.trouble; };
  const bool is_enough = std::ranges::all_of(contacts, is_heard) ||
                         (!waits_for_all && Clock::now() >= started_ + kStragglersLimit &&
                          std::ranges::any_of(contacts, has_responded));
  if (is_enough && !std::exchange(has_heard_enough_, true)) return relay_revocations();
  if (const Callback callback = on_change) callback();
}

void Discovery::relay_revocations() {
  if (!relay_) return finish();
  for (const Contact& contact : contacts) {
    if (contact.response) {
      relay_->add_server(contact.line->address(), contact.response->revocations_digest());
    } else if (contact.trouble && contact.trouble->cause.ends_with(kIsRevoked)) {
      relay_->add_server(contact.line->address(), std::nullopt);
    }
  }
  if (!relay_->start([this] { finish(); })) finish();
}

// A server that has only now learned of the token's revocation has answered as if there were none.
void Discovery::finish() {
  for (Contact& contact : contacts) {
    if (!token_ || !relay_.value().is_token_revoked() || !contact.line || contact.trouble) continue;
    contact.line->close();
    contact.response.reset();
    contact.trouble = {Trouble::kRefused, text("the token ", token_name(token_->id), kIsRevoked)};
  }
  is_over_ = true;
  if (const Callback callback = on_change) callback();
}

std::vector<Contact*> Discovery::servers() {
  auto is_repeated = [&](const Contact& contact) {
    return std::ranges::any_of(contacts, [&](const Contact& other) {
      if (&other == &contact) return false;
      if (contact.status() != nullptr) {
        return other.status() != nullptr &&
               other.status()->server_id() == contact.status()->server_id() &&
               std::pair(other.order, &other) < std::pair(contact.order, &contact);
      }
      // A name often has an address of each family, and its server listens on one.
      const bool is_there =
          other.response || (other.trouble && other.trouble->kind != Trouble::kUnreachable);
      const bool is_absent =
          !contact.response && (!contact.trouble || contact.trouble->kind == Trouble::kUnreachable);
      return is_absent && other.order == contact.order && other.is_ipv6() != contact.is_ipv6() &&
             (is_there || contact.is_ipv6());
    });
  };
  std::vector<Contact*> found;
  for (Contact& contact : contacts) {
    if (!is_repeated(contact)) found.push_back(&contact);
  }
  std::ranges::stable_sort(
      found, {}, [](const Contact* contact) { return std::pair(contact->order, contact->name()); });
  return found;
}

}  // namespace rgpu::control
