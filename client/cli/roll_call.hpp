// Asks every address of every server at once.
#pragma once

#include <list>

#include "client/cli/line.hpp"

namespace rgpu::cli {

struct Contact {
  // "gpu-1:56001 (10.0.0.7)", or only the address if that is how it was named.
  std::string name() const;

  const control::Status* status() const;

  Address named;
  std::size_t order = 0;       // of that name among those given
  std::unique_ptr<Line> line;  // null until the name has an address

  // Of these two, the one that came last. Neither, while it is awaited.
  std::optional<control::Response> response{};
  std::optional<Trouble> trouble{};

  control::Clock::duration delay{};  // of its first response
};

class RollCall {
 public:
  RollCall(control::Loop& loop, const std::vector<Address>& servers, std::optional<Token> token);
  RollCall(const RollCall&) = delete;
  ~RollCall();

  // `request` is told whether there is only one address to ask.
  void start(std::function<control::Request(bool is_only)> request);

  // The same, and runs the loop until it is over.
  void run(const control::Request& request);

  // All have been heard; or 0.9 s have passed, and one has responded; or it is hopeless.
  bool is_over() const { return is_over_; }

  // In the order given, and one for each server: without those that lead to a server that has
  // responded on another address.
  std::vector<Contact*> servers();

  std::list<Contact> contacts;

  // After anything that changes a contact or is_over(). It may destroy this.
  control::Callback on_change;

 private:
  struct Mailbox;

  void look_up(Contact& contact);
  void add_addresses(Contact& contact, const std::vector<Address>& addresses);
  void changed();

  control::Loop& loop_;
  std::optional<Token> token_;
  std::function<control::Request(bool)> request_;
  std::shared_ptr<Mailbox> mailbox_;
  control::Clock::time_point started_;
  control::Timer timer_;
  bool is_over_ = false;
};

}  // namespace rgpu::cli
