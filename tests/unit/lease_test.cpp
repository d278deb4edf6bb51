#include "client/connection/lease.hpp"

#include <gtest/gtest.h>

namespace rgpu::client {
namespace {

const std::string kLeastLease =
    "transports=3:tcp,key=32:0102030405060708090a0b0c0d0e0f10,server=11:127.0.0.1:5,";

TEST(LeaseVariable, EveryFieldComesBack) {
  const Lease sent{.server = Address::parse("[::1]:7"),
                   .key = {1, 2},
                   .driver_version = 13000,
                   .counters = "/a,b=3:c",
                   .costs = "/costs",
                   .transports = {Transport::kShm, Transport::kTcp},
                   .socket = "@socket",
                   .rdma_port = "mlx5_0:1",
                   .secret = Secret{9},
                   .tls_module = "/tls",
                   .is_durable = true,
                   .is_promise = true,
                   .reserves = true,
                   .grace = std::chrono::seconds(30),
                   .exit_watcher = "@watcher"};
  auto fields = [](const Lease& lease) {
    return std::tuple(lease.server.str(), lease.key, lease.driver_version, lease.counters,
                      lease.costs, lease.transports, lease.socket, lease.rdma_port, lease.secret,
                      lease.tls_module, lease.is_durable, lease.is_promise, lease.reserves,
                      lease.grace.count(), lease.exit_watcher);
  };
  EXPECT_EQ(fields(Lease::parse(sent.str()).value_or(Lease{})), fields(sent));
}

TEST(LeaseVariable, FieldsGoByNameAndNotByPlace) {
  const Lease lease = Lease::parse("novelty=1:x,grace=1:9," + kLeastLease).value_or(Lease{});
  EXPECT_EQ(lease.server.str(), "127.0.0.1:5");
  EXPECT_EQ(lease.grace.count(), 9);
  EXPECT_FALSE(lease.secret);
}

TEST(LeaseVariable, DamageIsNoticed) {
  for (std::size_t size = 0; size < kLeastLease.size(); ++size)
    EXPECT_FALSE(Lease::parse(kLeastLease.substr(0, size))) << size;
  for (const char* field : {"grace=1:x,", "secret=2:00,", "costs=99:/,", "costs=1:/x", "costs"})
    EXPECT_FALSE(Lease::parse(kLeastLease + field)) << field;
}

}  // namespace
}  // namespace rgpu::client
