#include "client/cli/control.hpp"

#include <future>
#include <thread>

#include "client/dial.hpp"
#include "generated/control.pb.h"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"
#include "proto/text.hpp"

namespace rgpu::cli {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

Control ask(const Address& server, Deadline deadline) {
  Control control;
  Fd socket = client::connect_to(server, deadline);
  control.lease.server = server.path.empty() ? tcp::peer_of(socket.get()) : server;
  tcp::send_all(socket, {bytes_of(Preamble{.greeting = {.purpose = Purpose::kControl}})});
  control.channel = tcp::channel_on(std::move(socket));

  control::Request request;
  request.mutable_lease()->set_client_release(RGPU_RELEASE);
  const std::string message = request.SerializeAsString();
  control.channel->send({FrameType::kControl, bytes_at(message.data(), message.size())});

  Buffer body;
  control::Response response;
  if (control.channel->receive(body).type != FrameType::kControl ||
      !response.ParseFromArray(body.data(), static_cast<int>(body.size())) ||
      response.lease().key().size() != sizeof(Key)) {
    throw ProtocolError("its answer is not a lease");
  }
  std::memcpy(control.lease.key.data(), response.lease().key().data(), sizeof(Key));
  control.lease.driver_version = response.lease().driver_version();
  for (const std::string& name : response.lease().device_names()) {
    control.device_names.push_back(printable(bytes_at(name.data(), name.size())));
  }
  const control::Links& links = response.lease().links();
  control.offer = {response.lease().has_links(),
                   links.boot_id(),
                   {links.sockets().begin(), links.sockets().end()}};
  return control;
}

}  // namespace

// On a thread, because getaddrinfo takes no time-out.
Control Control::take_lease(const Address& server) {
  const Deadline deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(2500);
  std::packaged_task<Control()> task([server, deadline] { return ask(server, deadline); });
  std::future<Control> answer = task.get_future();
  std::thread asking(std::move(task));
  try {
    if (answer.wait_until(deadline) != std::future_status::ready) {
      asking.detach();
      throw LinkError("no answer in 2.5 s");
    }
    asking.join();
    return answer.get();
  } catch (const Goodbye& goodbye) {
    throw std::runtime_error(text(server.str(), ": ", goodbye.what()));
  } catch (const ProtocolError& error) {
    throw std::runtime_error(text("what listens at ", server.str(), " is not rgpud (", error.what(),
                                  "). Check the address and the port"));
  } catch (const LinkError& error) {
    throw std::runtime_error(text("cannot reach a server at ", server.str(), ": ", error.what(),
                                  ". Check that rgpud is listening there, or use --local"));
  }
}

}  // namespace rgpu::cli
