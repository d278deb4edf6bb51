// One thread's place in the command stream.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <unordered_map>

#include "proto/wire/codec.hpp"

namespace rgpu::client {

struct Lane {
  std::uint32_t id = 0;
  Buffer command;  // being encoded; starts with its CommandHeader
  Buffer reply;    // to the last waiting command; starts with its Reply
  bool waiting = false;
  std::uint64_t server_ns = 0;  // of the last command that was timed
  std::condition_variable wake;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_run = 0;
  std::uint64_t bytes_awaited = 0;  // what had been sent when it began to wait
};

using Lanes = std::unordered_map<std::uint64_t, Lane*>;

}  // namespace rgpu::client
