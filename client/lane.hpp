// One thread's place in the command stream.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <unordered_map>

#include "proto/codec.hpp"

namespace rgpu::client {

struct Lane {
  std::uint32_t id = 0;
  Buffer command;  // being encoded; starts with its CommandHeader
  Buffer reply;    // to the last waiting command; starts with its Reply
  bool waiting = false;
  std::condition_variable wake;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_run = 0;
};

using Lanes = std::unordered_map<std::uint64_t, Lane*>;

}  // namespace rgpu::client
