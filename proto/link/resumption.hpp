// Carries one end's two channels over to a new link. See Tie in wire.hpp.
#pragma once

#include <chrono>
#include <string>

#include "proto/link/ends.hpp"

namespace rgpu {

// How long a server waits after a peer has closed its socket. A client that is alive is back
// sooner, and one that was killed cannot say so.
inline constexpr std::chrono::seconds kBriefGrace{3};

// Any thread may use it.
class Resumption {
 public:
  // They must outlast it. Both ends make theirs at the same place in the streams.
  Resumption(Channel& commands, Channel& side);

  // Ends the present link, at both ends. Only the first cause counts.
  void note_break(std::string_view cause);

  struct Break {
    std::string cause;
    std::uint64_t number = 0;
  };
  Break await_break();

  // False if the time passes first.
  bool await_repair(const Break& broken, std::chrono::steady_clock::duration limit);

  // For one thread at a time, in this order. detach() may be repeated.
  Positions detach();
  void attach(Channels fresh, const Positions& peers);

  // Returns when the peer has been sent all that it lacked, or the link has broken again.
  void replay();

 private:
  ReplayBuffer& commands_;
  ReplayBuffer& side_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Break last_;
  bool is_broken_ = false;
};

// On the side channel of a new link.
void send_positions(Channel& channel, const Positions& positions);
Positions receive_positions(Channel& channel);

}  // namespace rgpu
