#include "server/daemon/cli/orders.hpp"

#include <nlohmann/json.hpp>

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::daemon {
namespace {

using control::Order;
using control::print;

// A self-test may take a minute.
constexpr std::chrono::seconds kPatience{90};

control::Status order(const Options& options, Order::Kind kind, const std::string& subject) {
  const auto status = give_order(folder_of(options, state::Folder::IfAbsent::kFail), kind, subject);
  if (!status)
    throw std::runtime_error(
        text("no rgpud is running with --state ", options.state, ". Start it first"));
  return *status;
}

bool is_called(const control::Device& device, const std::string& gpu) {
  return gpu.empty() || gpu == text(device.index()) || gpu == device.uuid();
}

}  // namespace

state::Folder folder_of(const Options& options, state::Folder::IfAbsent if_absent) {
  if (options.state.empty())
    throw std::invalid_argument(
        "no state folder is named. Give the server's --state DIR, or its --config FILE");
  return {options.state, if_absent};
}

std::optional<control::Status> give_order(const state::Folder& folder, Order::Kind kind,
                                          const std::string& subject) try {
  Fd socket = unix_socket::connect_to(folder.admin_socket());
  tcp::limit_read_time(socket.get(), kPatience);
  tcp::send_all(socket, {bytes_of(Preamble{.greeting = {.purpose = Purpose::kControl}})});
  const auto channel = tcp::channel_on(std::move(socket));
  control::Request request;
  request.mutable_order()->set_kind(kind);
  request.mutable_order()->set_subject(subject);
  channel->send({FrameType::kControl, bytes_in(request.SerializeAsString())});
  Buffer body;
  channel->receive(body);
  control::Response response;
  if (!response.ParseFromArray(body.data(), static_cast<int>(body.size())))
    throw LinkError("its answer is damaged");
  return response.status();
} catch (const Goodbye&) {
  throw;
} catch (const LinkError& error) {
  if (error.what() == errno_text(ENOENT) || error.what() == errno_text(ECONNREFUSED))
    return std::nullopt;
  throw std::runtime_error(text("cannot ask the rgpud at ", folder.admin_socket().string(), ": ",
                                error.what(),
                                ". Run this as root or as its user, and see its log"));
}

void list_leases(const Options& options, bool as_json) {
  const control::Status status = order(options, Order::LOOK, {});
  control::Json leases = control::Json::array();
  control::Table table{control::lease_headings()};
  for (const control::LeaseStatus& lease : status.leases()) {
    leases.push_back(json_of(lease));
    table.push_back(row_of(lease));
  }
  print(as_json ? control::json_text({{"leases", leases}, {"waiting", status.waiting()}})
                : control::aligned(table));
}

void end_lease(const Options& options, const std::string& id) {
  order(options, Order::END_LEASE, id);
  print(text("lease ", id, " has ended\n"));
}

void drain(const Options& options, const std::string& gpu) {
  const control::Status status = order(options, Order::DRAIN, gpu);
  const auto left = std::ranges::count_if(status.leases(), [&](const control::LeaseStatus& lease) {
    return std::ranges::any_of(lease.shares(), [&](const auto& share) {
      return is_called(status.devices(share.device()), gpu);
    });
  });
  print(text(gpu.empty() ? "the server" : "GPU " + gpu, " is drained, and has ",
             control::counted(left, "lease"), " left\n"));
}

void undrain(const Options& options, const std::string& gpu) {
  const control::Status status = order(options, Order::UNDRAIN, gpu);
  for (const control::Device& device : status.devices()) {
    if (!is_called(device, gpu)) continue;
    if (!gpu.empty() && !device.fault().empty()) {
      throw std::runtime_error(
          text("GPU ", gpu, " is still not offered: ", device.fault(), ". Reset or replace it"));
    }
    print(text("GPU ", device.index(), " is ", state_of(device, status), "\n"));
  }
}

}  // namespace rgpu::daemon
