// The choice of an RDMA port and GID, on machines that are only described.

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include "proto/link/verbs/queue_pair.hpp"

namespace rgpu::verbs {
namespace {

Gid gid(const char* address) {
  Gid bytes{};
  EXPECT_EQ(inet_pton(AF_INET6, address, bytes.data()), 1);
  return bytes;
}

// As a ConnectX lists them: each address once for each version.
Port roce(const char* device, const char* interface, const char* address, int first_index = 2) {
  return {device,
          1,
          true,
          0,
          IBV_MTU_1024,
          {{0, gid("fe80::1"), kRoceV1},
           {1, gid("fe80::1"), kRoceV2},
           {first_index, gid(address), kRoceV1},
           {first_index + 1, gid(address), kRoceV2}},
          {interface},
          {gid(address)}};
}

Port infiniband(std::uint8_t number, std::uint16_t lid, const char* address) {
  return {"mlx4_0",
          number,
          true,
          lid,
          IBV_MTU_4096,
          {{0, gid("fe80::7"), kInfiniBand}},
          {"ib" + std::to_string(number)},
          {gid(address)}};
}

std::vector<Port> two_cards() {
  return {roce("mlx5_0", "ens1", "::ffff:10.0.0.1"),
          roce("mlx5_1", "ens2", "::ffff:10.0.1.1", 130)};
}

std::string complaint(const std::vector<Port>& ports, const PortRequest& wanted) {
  try {
    return "none: " + choose_port(ports, wanted).str();
  } catch (const LinkError& error) {
    return error.what();
  }
}

TEST(Ports, TheRouteChoosesThePortAndVersion2ItsGid) {
  const Choice choice = choose_port(two_cards(), {"", {gid("::ffff:10.0.1.1")}});
  EXPECT_EQ(choice.str(), "mlx5_1:1 (RoCE v2, GID 131 is 10.0.1.1)");
  EXPECT_EQ(choice.fabrics(), kRoceV1 | kRoceV2);
  EXPECT_EQ(choice.gid_on(kRoceV1).index, 130);
}

TEST(Ports, TheRouteToThePeersGidCountsBeforeThatOfTheSocket) {
  const PortRequest wanted{"", {gid("::ffff:10.0.1.1"), gid("::ffff:10.0.0.1")}};
  EXPECT_EQ(choose_port(two_cards(), wanted).port.device, "mlx5_1");
}

TEST(Ports, WithoutARouteAnAddressThatCanBeRoutedIsTaken) {
  EXPECT_EQ(choose_port(two_cards(), {"", {gid("::ffff:192.168.0.1")}}).gid.index, 3);
}

TEST(Ports, APeerWithOnlyVersion1OrALinkLocalAddressIsMatched) {
  EXPECT_EQ(choose_port(two_cards(), {"", {}, kRoceV1, gid("::ffff:10.0.0.9")}).gid.index, 2);
  EXPECT_EQ(
      choose_port(two_cards(), {"", {gid("::ffff:10.0.0.1")}, kRoceV2, gid("fe80::9")}).gid.index,
      1);
}

TEST(Ports, ANameIsADeviceAPortOrAnInterface) {
  for (const char* name : {"mlx5_1", "mlx5_1:1", "ens2"}) {
    EXPECT_EQ(choose_port(two_cards(), {name, {gid("::ffff:10.0.0.1")}}).port.device, "mlx5_1");
  }
  EXPECT_EQ(complaint(two_cards(), {"mlx5_1:2"}),
            "no RDMA port is called 'mlx5_1:2'. Give --rdma-device one of: mlx5_0:1 (ens1), "
            "mlx5_1:1 (ens2)");
}

TEST(Ports, APortThatCannotBeUsedIsPassedOverOrExplained) {
  std::vector<Port> ports = two_cards();
  ports[0].active = false;
  EXPECT_EQ(choose_port(ports, {"", {gid("::ffff:10.0.0.1")}}).port.device, "mlx5_1");
  EXPECT_TRUE(complaint(ports, {"ens1"}).starts_with("the RDMA port is down: mlx5_0:1"));
  EXPECT_TRUE(complaint(ports, {"", {}, kInfiniBand}).starts_with("the peer uses InfiniBand"));
  ports[1].gids.clear();
  EXPECT_TRUE(complaint(ports, {}).starts_with("the RDMA port has no GID"));
}

TEST(Ports, InfiniBandIsChosenByItsInterfaceOrBeforeAnUnroutedRocePort) {
  const std::vector<Port> ports{two_cards()[0], infiniband(1, 11, "::ffff:10.1.0.1"),
                                infiniband(2, 12, "::ffff:10.2.0.1")};
  EXPECT_EQ(choose_port(ports, {"", {gid("::ffff:10.2.0.1")}}).str(),
            "mlx4_0:2 (InfiniBand, LID 12)");
  EXPECT_EQ(choose_port(ports, {"", {gid("::ffff:192.168.0.1")}}).port.lid, 11);
  EXPECT_EQ(choose_port(ports, {"", {gid("::ffff:10.0.0.1")}}).port.device, "mlx5_0");
}

TEST(Ports, AnInfiniBandPeerIsAddressedByItsLidInsideTheSubnet) {
  Path path{choose_port({infiniband(2, 12, "::1")}, {}), {.traffic_class = 96}, gid("fe80::9"), 44};
  const ibv_ah_attr near = address_of_peer(path);
  EXPECT_EQ(std::tuple(near.is_global, near.dlid, near.port_num), std::tuple(0, 44, 2));
  path.peer_gid = gid("fec0:0:0:2::9");
  EXPECT_EQ(address_of_peer(path).is_global, 1);

  path.own = choose_port(two_cards(), {"ens2"});
  const ibv_ah_attr routed = address_of_peer(path);
  EXPECT_EQ(std::tuple(routed.is_global, routed.grh.sgid_index, routed.grh.traffic_class),
            std::tuple(1, 131, 96));
}

}  // namespace
}  // namespace rgpu::verbs
