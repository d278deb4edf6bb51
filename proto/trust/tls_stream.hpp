// A TCP channel inside TLS.
#pragma once

#include <optional>

#include "proto/base/fd.hpp"
#include "proto/link/channel.hpp"
#include "proto/trust/tls.hpp"

namespace rgpu::tls {

// Shakes hands first, within the link time-out. Without a key the channel is a plain one.
std::unique_ptr<Channel> channel_on(Fd socket, Role role, const std::optional<Secret>& key);

}  // namespace rgpu::tls
