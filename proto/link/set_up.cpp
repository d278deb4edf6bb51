#include "proto/link/set_up.hpp"

#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"

namespace rgpu {
namespace {

void receive_set_up(Channel& channel, Buffer& body) {
  if (channel.receive(body).type != FrameType::kSetUp) {
    throw ProtocolError("a frame came before the link was set up");
  }
}

}  // namespace

SetUp::SetUp(const Fd& socket) : channel_(tcp::channel_on(socket.duplicate())) {
  tcp::limit_read_time(socket.get(), std::chrono::seconds(kLinkTimeoutSeconds));
}

Reader SetUp::receive() {
  receive_set_up(*channel_, body_);
  return Reader(body_.bytes());
}

void fill_proof(std::span<std::byte> bytes) {
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i % 251 + 1);
}

void prove(const Channels& channels) {
  Buffer sent;
  Buffer echo;
  fill_proof(sent.extend(kProofBytes));
  for (Channel* channel : {channels.commands.get(), channels.side.get()}) {
    channel->send({FrameType::kSetUp, sent.bytes()});
    receive_set_up(*channel, echo);
    if (as_text(echo.bytes()) != as_text(sent.bytes())) throw LinkError("a test came back damaged");
  }
}

void echo_proof(const Channels& channels) {
  Buffer body;
  for (Channel* channel : {channels.commands.get(), channels.side.get()}) {
    receive_set_up(*channel, body);
    channel->send({FrameType::kSetUp, body.bytes()});
  }
}

}  // namespace rgpu
