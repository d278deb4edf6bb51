// A real rgpud, from the first byte of a connection: greeting, preamble, frames and requests.

#include <poll.h>

#include <thread>

#include "proto/base/text.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"
#include "server/daemon/server.hpp"

// Takes the place of the generated one, so that inputs which name no wire get past its check.
const rgpu::BuildId rgpu::kThisBuild{};

namespace {

using namespace rgpu;

std::string start_server() {
  const std::string name = text("@rgpu-fuzz-", getpid());
  std::vector<std::string> line{"rgpud", "--device",     "cpu:2", "--socket",
                                name,    "--cache-size", "0"};
  std::vector<char*> argv(line.size());
  std::ranges::transform(line, argv.begin(), [](std::string& word) { return word.data(); });
  log::start("rgpud", "off");
  static auto* const options =
      new daemon::Options(daemon::Options::parse(static_cast<int>(argv.size()), argv.data()));
  options->backend.log_level = "off";
  static auto* const server = new daemon::Server(*options);
  std::thread([] {
    server->run();
    std::_Exit(0);  // on a signal
  }).detach();
  return name;
}

// False once rgpud has closed.
bool drain(const Fd& socket, int patience_ms) {
  std::array<char, 4096> answer;
  pollfd watched{socket.get(), POLLIN, 0};
  return poll(&watched, 1, patience_ms) == 0 ||
         recv(socket.get(), answer.data(), answer.size(), 0) > 0;
}

}  // namespace

// rgpud takes requests in turns, so the input is sent in parts, between which "~~" stands.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string name = start_server();
  const Fd socket = unix_socket::connect_to(name);
  std::string_view rest = as_text(bytes_at(data, size));
  for (int parts = 0; parts < 8; ++parts) {
    const std::size_t end = rest.find("~~");
    send(socket.get(), rest.data(), std::min(end, rest.size()), MSG_NOSIGNAL);
    if (end == rest.npos || !drain(socket, 2)) break;
    rest.remove_prefix(end + 2);
  }
  shutdown(socket.get(), SHUT_WR);
  while (drain(socket, -1)) continue;
  return 0;
}
