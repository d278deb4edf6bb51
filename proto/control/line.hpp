// A control connection to one address.
#pragma once

#include "generated/control.pb.h"
#include "proto/control/connection.hpp"
#include "proto/link/address.hpp"
#include "proto/trust/token.hpp"
#include "proto/wire/build_id.hpp"

namespace rgpu::control {

struct Trouble {
  enum Kind { kUnreachable, kRefused, kNotRgpud, kOtherPool };

  // With the server's name and the remedy.
  std::string sentence(const std::string& server) const;

  Kind kind = kUnreachable;
  std::string cause;
};

BuildId build_of_server(const Response& response);

// Why this build cannot run programs on the server that has responded. Empty if it can.
std::string wire_mismatch(const Response& response);

// Callbacks come from the loop, and may destroy the line or ask again.
class Line {
 public:
  // The address is numeric, or a Unix socket's.
  Line(Loop& loop, Address address, std::optional<Token> token)
      : loop_(loop), address_(std::move(address)), token_(std::move(token)), patience_(loop) {}
  Line(const Line&) = delete;
  ~Line() { close(); }

  // Connects if need be. No answer within 2.5 s is trouble.
  void ask(Request request);

  // The same, and runs the loop until the answer comes. Throws std::runtime_error.
  Response call(const Request& request);

  // It is lost if there is no connection.
  void tell(const Notice& notice);

  // From now on only connecting has a time limit. A server would take a connection that was given
  // up for a hold that has ended.
  void wait_for_answers() { is_patient_ = true; }

  void close();

  const Address& address() const { return address_; }
  int socket() const { return connection_ ? connection_->socket() : -1; }

  std::function<void(const Response&)> on_response;
  std::function<void(const Trouble&)> on_trouble;  // the line is closed by then

 private:
  void connect();
  void greet();
  void send_request();
  void fail(const Trouble& trouble);

  Loop& loop_;
  Address address_;
  std::optional<Token> token_;
  Request request_;
  Fd connecting_;
  std::optional<Watch> watch_;
  std::shared_ptr<Connection> connection_;
  Timer patience_;
  bool is_patient_ = false;
};

inline constexpr std::chrono::milliseconds kAnswerLimit{2500};
inline constexpr const char* kNoAnswer = "no answer in 2.5 s";

}  // namespace rgpu::control
