#include "proto/link/verbs/link.hpp"

#include "proto/base/text.hpp"
#include "proto/link/set_up.hpp"
#include "proto/link/verbs/registrar.hpp"
#include "proto/link/verbs/stream.hpp"

namespace rgpu::verbs {
namespace {

constexpr std::chrono::seconds kProofLimit{2};

struct Sizes {
  Window commands;
  Window side;
  std::size_t bounce_bytes;  // 0 for a link without regions
};

// Tried in turn. The first locks 5 MiB, and the last, with PVRDMA's own queues, 52 KiB.
constexpr std::array<Sizes, 4> kSizes{{{{Stream::kMostSlots, 64 << 10}, {16, 4 << 10}, 256 << 10},
                                       {{16, 16 << 10}, {8, 2 << 10}, 64 << 10},
                                       {{8, 2 << 10}, {4, 512}, 8 << 10},
                                       {{4, 512}, {4, 256}, 0}}};

// What both ends have, before it is connected.
struct Parts {
  std::shared_ptr<Connection> connection;
  std::unique_ptr<Stream> commands{};
  std::unique_ptr<Stream> side{};
  Offer offer{};

  // `make_rest` makes the regions' queue pair and buffers, and returns its endpoint.
  template <class MakeRest>
  void fit(MakeRest make_rest) {
    for (const Sizes& sizes : kSizes) {
      try {
        commands = std::make_unique<Stream>(connection, sizes.commands, Urgency::kSpinFirst);
        side = std::make_unique<Stream>(connection, sizes.side, Urgency::kSleepAtOnce);
        offer.queue_pairs = {commands->endpoint(), side->endpoint(),
                             sizes.bounce_bytes != 0 ? make_rest(sizes) : Endpoint{}};
        offer.windows = {sizes.commands, sizes.side};
        if (&sizes != &kSizes.front())
          connection->device->warn_of_limit("the link has small buffers");
        return;
      } catch (const OutOfLockedMemory&) {
        if (&sizes == &kSizes.back()) throw;
        commands.reset();
        side.reset();
      }
    }
  }

  void start(Channels& channels, const Path& path, const Offer& peer) {
    commands->connect(path, peer.queue_pairs[0]);
    commands->start(peer.windows[0]);
    side->connect(path, peer.queue_pairs[1]);
    side->start(peer.windows[1]);
    channels.commands = std::make_unique<Channel>(std::move(commands));
    channels.side = std::make_unique<Channel>(std::move(side));
  }
};

// A device that allows no READ in flight has no one-sided mode.
Parts open_port(const Choice& choice, const Fd& socket, const Options& options,
                std::shared_ptr<Device> device) {
  if (!device || !device->is_still(choice.port.device))
    device = std::make_shared<Device>(choice.port.device, options);
  const int reads =
      std::min({device->limits().max_qp_rd_atom, device->limits().max_qp_init_rd_atom, 16});
  return {.connection = std::make_shared<Connection>(device, socket.duplicate()),
          .offer = {.gid = choice.gid.gid,
                    .lid = choice.port.lid,
                    .fabrics = choice.fabrics(),
                    .mtu = choice.port.mtu,
                    .two_sided = options.two_sided || reads <= 0,
                    .reads = static_cast<std::uint8_t>(std::max(reads, 0)),
                    .traffic_class = options.traffic_class}};
}

// The server's traffic class, if it has one, is the rule.
void agree(Offer& own, const Offer& client, std::uint8_t fabric) {
  own.fabrics = fabric;
  own.mtu = std::min(own.mtu, client.mtu);
  own.reads = std::min(own.reads, client.reads);
  own.two_sided = own.two_sided != 0 || client.two_sided != 0;
  if (own.traffic_class == 0) own.traffic_class = client.traffic_class;
}

PortRequest request_for(const Options& options, std::initializer_list<std::optional<Gid>> routes) {
  PortRequest wanted{options.port};
  for (const std::optional<Gid>& address : routes) {
    if (address) wanted.addresses.push_back(*address);
  }
  return wanted;
}

// `answered` is the client's offer if this one is the worker's, and else empty.
Digest tag_of(const Offer& offer, const Secret& key, Bytes answered) {
  return derive(key, "queue pairs", {answered, bytes_of(offer)});
}

void send_offer(SetUp& set_up, const Offer& offer, const Secret& key, Bytes answered) {
  Buffer body;
  body.put(offer);
  body.put(tag_of(offer, key, answered));
  set_up.send(body.bytes());
}

// Whoever could change an offer could have the program's data sent to a queue pair of their own.
Offer checked_offer(Reader body, const Secret& key, Bytes answered) {
  const auto offer = body.get<Offer>();
  if (same_secret(body.take(sizeof(Digest)), bytes_of(tag_of(offer, key, answered)))) return offer;
  throw LinkError(
      "the addresses of the queue pairs were changed on their way. Check what relays the TCP "
      "connection, or use --transport tcp");
}

bool has_regions(const Offer& offer) { return offer.queue_pairs[2].number != 0; }

// The worker reads the first half of the client's page, and writes it to the second.
void prove_regions(RdmaEngine& engine, const RegionSpan& page) {
  std::array<std::byte, kPageBytes / 2> bytes{};
  const LocalPiece piece{bytes};
  engine.begin(Direction::kToWorker, page, {&piece, 1});
  engine.begin(Direction::kToClient, page.part(bytes.size(), bytes.size()), {&piece, 1});
}

template <class Proof>
void prove_in_time(Connection& connection, const Path& path, Proof proof) {
  connection.deadline = Clock::now() + kProofLimit;
  try {
    proof();
  } catch (const LinkError& error) {
    throw LinkError(text("a test between ", path.own.str(), " and ", gid_text(path.peer_gid),
                         " failed: ", error.what(),
                         ". Check the fabric, its MTU and UDP port 4791 ",
                         "with ibv_rc_pingpong, or choose other ports with --rdma-device"));
  }
  connection.deadline = Clock::time_point::max();
}

// With `own` the link is a first one, and its registrar is put there.
Channels connect_with(const std::function<Socket()>& dial, const Options& options,
                      Registrar* registrar, std::unique_ptr<Registrar>* own) {
  const std::vector<Port> ports = find_ports();
  choose_port(ports, {options.port});
  const Socket dialled = dial();
  const Fd& socket = dialled.fd;
  Choice choice = choose_port(ports, request_for(options, {local_address(socket.get())}));
  Parts parts =
      open_port(choice, socket, options, registrar != nullptr ? registrar->device() : nullptr);
  const std::shared_ptr<Device>& device = parts.connection->device;
  if (own != nullptr)
    registrar = (*own = std::make_unique<Registrar>(device, parts.offer.two_sided)).get();

  const Mapping proof = Mapping::anonymous(kPageBytes);
  if (!proof) throw std::bad_alloc();
  const std::size_t half = proof.size() / 2;
  fill_proof(proof.bytes().first(half));
  std::shared_ptr<RegionQueue> queue;
  std::shared_ptr<Region> proof_region;
  parts.fit([&](const Sizes&) {
    if (registrar == nullptr || registrar->device() != device) return Endpoint{};
    auto made = registrar->make_queue(parts.connection);
    if (!(proof_region = registrar->register_own(proof.bytes())))
      throw_verbs_error("register memory", errno);
    queue = std::move(made);
    return queue->endpoint();
  });
  if (queue) parts.offer.proof = proof_region->span(proof.bytes());

  SetUp set_up(socket);
  send_offer(set_up, parts.offer, dialled.key, {});
  const Offer answer = checked_offer(set_up.receive(), dialled.key, bytes_of(parts.offer));
  choice.gid = choice.gid_on(answer.fabrics);
  const Path path{choice, answer, answer.gid, answer.lid};
  if (!has_regions(answer)) queue.reset();
  if (queue) queue->start(path, answer.queue_pairs[2]);
  Channels channels;
  parts.start(channels, path, answer);

  prove_in_time(*parts.connection, path, [&] {
    prove(channels);
    for (int transfer = 0; transfer < 2 && queue && answer.two_sided != 0; ++transfer)
      queue->serve_one();
    Buffer done;
    channels.commands->receive(done);
    if (queue && std::memcmp(proof.data(), proof.data() + half, half) != 0) {
      throw LinkError("RDMA READ or WRITE moved the wrong bytes, so try RGPU_RDMA_MODE=send");
    }
  });
  if (queue) registrar->join_link(std::move(queue), answer.two_sided != 0);
  return channels;
}

// `earlier` is null for a first link.
WorkerEnd accept_with(Socket accepted, const Options& options,
                      const std::shared_ptr<Device>* earlier) {
  const Fd& socket = accepted.fd;
  SetUp set_up(socket);
  const Reader request = set_up.receive();
  Offer client;
  Parts parts;
  Path path{};
  WorkerEnd end;
  set_up.or_refuse([&] {
    client = checked_offer(request, accepted.key, {});
    PortRequest wanted = request_for(options, {route_to(client.gid), local_address(socket.get())});
    wanted.fabrics = client.fabrics;
    wanted.peer = client.gid;
    const Choice choice = choose_port(find_ports(), wanted);
    parts = open_port(choice, socket, options, earlier != nullptr ? *earlier : nullptr);
    agree(parts.offer, client, choice.gid.fabric);
    parts.fit([&](const Sizes& sizes) {
      if (!has_regions(client) || (earlier != nullptr && *earlier != parts.connection->device))
        return Endpoint{};
      end.engine = std::make_unique<RdmaEngine>(parts.connection, sizes.bounce_bytes);
      return end.engine->endpoint();
    });
    path = {choice, parts.offer, client.gid, client.lid};
    if (end.engine) end.engine->start(path, client.queue_pairs[2]);
    parts.start(end, path, client);
  });
  send_offer(set_up, parts.offer, accepted.key, bytes_of(client));

  // The client's limit is the shorter, as it alone can tell the user.
  parts.connection->deadline = Clock::now() + std::chrono::seconds(kLinkTimeoutSeconds);
  echo_proof(end);
  if (end.engine) prove_regions(*end.engine, client.proof);
  end.commands->send({FrameType::kSetUp});
  parts.connection->deadline = Clock::time_point::max();

  end.description =
      text(path.own.str(), " to ", gid_text(client.gid), ", MTU ", 128 << parts.offer.mtu,
           parts.offer.two_sided != 0 ? ", two-sided" : ", one-sided");
  return end;
}

}  // namespace

ClientEnd connect(const std::function<Socket()>& dial, const Options& options) {
  std::unique_ptr<Registrar> registrar;
  ClientEnd end{connect_with(dial, options, nullptr, &registrar)};
  if (registrar->has_link()) end.registrar = std::move(registrar);
  return end;
}

Channels connect_again(const std::function<Socket()>& dial, const Options& options,
                       rgpu::Registrar* registrar) {
  return connect_with(dial, options, dynamic_cast<Registrar*>(registrar), nullptr);
}

WorkerEnd accept(Socket socket, const Options& options) {
  return accept_with(std::move(socket), options, nullptr);
}

WorkerEnd accept_again(Socket socket, const Options& options,
                       const std::shared_ptr<Device>& device) {
  return accept_with(std::move(socket), options, &device);
}

}  // namespace rgpu::verbs
