// Asks every address of every server at once, and carries revocations between those that answer.
#pragma once

#include <list>

#include "proto/control/revocation_relay.hpp"

namespace rgpu::control {

struct Contact {
  // "gpu-1:56001 (10.0.0.7)", or only the address if that is how it was named.
  std::string name() const;

  const Status* status() const;
  std::string wire_mismatch() const { return response ? control::wire_mismatch(*response) : ""; }
  bool is_ipv6() const { return line && line->address().host.find(':') != std::string::npos; }

  Address named;
  std::size_t order = 0;       // of that name among those given
  std::unique_ptr<Line> line;  // null until the name has an address

  // Of these two, the one that came last. Neither, while it is awaited.
  std::optional<Response> response{};
  std::optional<Trouble> trouble{};

  Clock::duration delay{};  // of its first response
};

class Discovery {
 public:
  Discovery(Loop& loop, const std::vector<Address>& servers, std::optional<Token> token,
            CarriedRevocations carried);
  Discovery(const Discovery&) = delete;
  ~Discovery();

  // `request` is told whether there is only one address to ask.
  void start(std::function<Request(bool is_only)> request);

  // The same, and runs the loop until it is over.
  void run(const Request& request);

  // All have been heard; or 0.9 s have passed, and one has responded; or it is hopeless. Those that
  // were heard have been given the revocations that they lacked.
  bool is_over() const { return is_over_; }

  // In the order given, and one for each server: without those that lead to a server that has
  // responded on another address.
  std::vector<Contact*> servers();

  std::list<Contact> contacts;
  bool waits_for_all = false;  // as long as for the first

  // After anything that changes a contact or is_over(). It may destroy this.
  Callback on_change;

 private:
  struct Mailbox;

  void look_up(Contact& contact);
  void add_addresses(Contact& contact, const std::vector<Address>& addresses);
  void changed();
  void relay_revocations();
  void finish();

  Loop& loop_;
  std::optional<Token> token_;
  std::function<Request(bool)> request_;
  std::shared_ptr<Mailbox> mailbox_;
  Clock::time_point started_;
  Timer timer_;
  std::optional<RevocationRelay> relay_;  // with a token
  bool has_heard_enough_ = false;
  bool is_over_ = false;
};

}  // namespace rgpu::control
