// The parts of Boost.Asio that the daemon uses.
#pragma once

#include <utility>  // Boost 1.74 needs it first

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

namespace rgpu::daemon {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using Protocol = asio::generic::stream_protocol;  // TCP or Unix
using Socket = Protocol::socket;
using Acceptor = asio::basic_socket_acceptor<Protocol>;
using ErrorCode = boost::system::error_code;

}  // namespace rgpu::daemon
