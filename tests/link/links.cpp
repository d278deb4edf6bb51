#include "tests/link/links.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include "proto/link/shm/link.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/link/verbs/link.hpp"

namespace rgpu::testing {
namespace {

std::shared_ptr<Ends> tcp_ends() {
  auto commands = connected_tcp_sockets();
  auto side = connected_tcp_sockets();
  auto ends = std::make_shared<Ends>();
  ends->client.commands = tcp::channel_on(std::move(commands.first));
  ends->client.side = tcp::channel_on(std::move(side.first));
  ends->worker.commands = tcp::channel_on(std::move(commands.second));
  ends->worker.side = tcp::channel_on(std::move(side.second));
  return ends;
}

std::shared_ptr<Ends> shm_ends() {
  auto sockets = unix_socket::pair();
  auto accepted = std::async(std::launch::async, shm::accept, std::move(sockets.second));
  auto ends = std::make_shared<Ends>();
  ends->client = shm::connect(std::move(sockets.first));
  const auto worker = std::make_shared<shm::WorkerEnd>(accepted.get());
  ends->worker = {std::move(worker->commands), std::move(worker->side)};
  auto with_mapped = [worker](const RegionSpan& span, auto use) {
    const std::uint64_t into_page = span.address % kPageBytes;
    const Mapping memory =
        shm::map_span(worker->file, {span.address - into_page, span.size + into_page});
    if (!memory) throw LinkError("no access");
    use(memory.data() + into_page);
  };
  ends->read_span = [=](const RegionSpan& span, std::span<std::byte> own) {
    with_mapped(span,
                [&](std::byte* registered) { std::memcpy(own.data(), registered, own.size()); });
  };
  ends->write_span = [=](const RegionSpan& span, std::span<std::byte> own) {
    with_mapped(span,
                [&](std::byte* registered) { std::memcpy(registered, own.data(), own.size()); });
  };
  return ends;
}

// Every twelfth piece has no registration, and so takes the bounce buffer.
void move_pieces(verbs::RdmaEngine& engine, verbs::Direction direction, const RegionSpan& span,
                 std::span<std::byte> own) {
  const auto registration = engine.device().try_register(own, IBV_ACCESS_LOCAL_WRITE);
  ASSERT_NE(registration, nullptr);
  constexpr std::size_t kPiece = 100'000;
  std::vector<verbs::LocalPiece> pieces;
  for (std::size_t offset = 0; offset < own.size(); offset += kPiece) {
    pieces.push_back({own.subspan(offset, std::min(kPiece, own.size() - offset)),
                      pieces.size() % 12 == 11 ? nullptr : registration.get()});
  }
  engine.finish(engine.begin(direction, span, pieces));
}

// The registrar's thread ends with the link.
struct VerbsEnds : Ends {
  VerbsEnds() = default;
  VerbsEnds(const VerbsEnds&) = delete;
  ~VerbsEnds() {
    if (client.side) client.side->shut_down();
  }

  std::future<void> serving;
};

template <bool kTwoSided>
std::shared_ptr<Ends> verbs_ends() {
  auto sockets = connected_tcp_sockets();
  auto accepted = std::async(std::launch::async, verbs::accept,
                             verbs::Socket{std::move(sockets.second)}, verbs::Options{});
  auto ends = std::make_shared<VerbsEnds>();
  ends->client = verbs::connect([&] { return verbs::Socket{std::move(sockets.first)}; },
                                {.port = {}, .two_sided = kTwoSided, .warn = {}});
  verbs::WorkerEnd worker = accepted.get();
  EXPECT_TRUE(worker.description.ends_with(kTwoSided ? "two-sided" : "one-sided"));
  ends->worker = {std::move(worker.commands), std::move(worker.side)};
  const std::shared_ptr<verbs::RdmaEngine> engine = std::move(worker.engine);
  ends->read_span = std::bind_front(move_pieces, std::ref(*engine), verbs::Direction::kToWorker);
  ends->write_span = [engine](const RegionSpan& span, std::span<std::byte> own) {
    move_pieces(*engine, verbs::Direction::kToClient, span, own);
  };
  if (ends->client.registrar->needs_thread()) {
    ends->serving = std::async(std::launch::async, [&client = ends->client] {
      try {
        client.registrar->serve();
      } catch (const std::exception&) {
        client.side->shut_down();
      }
    });
  }
  return ends;
}

}  // namespace

std::vector<LinkKind> links_with_regions() {
  return {{"shm", shm_ends},
          {"verbs_one_sided", verbs_ends<false>},
          {"verbs_two_sided", verbs_ends<true>}};
}

std::vector<LinkKind> all_links() {
  std::vector<LinkKind> links = links_with_regions();
  links.push_back({"tcp", tcp_ends});
  return links;
}

std::pair<Fd, Fd> connected_tcp_sockets() {
  const Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(listener.get(), generic, size) | listen(listener.get(), 1) |
                getsockname(listener.get(), generic, &size),
            0);
  Fd near = tcp::Dial({"127.0.0.1", ntohs(address.sin_port)})
                .finish(std::chrono::steady_clock::now() + std::chrono::seconds(5));
  return {std::move(near), Fd(accept(listener.get(), nullptr, nullptr))};
}

std::vector<std::byte> pattern(std::size_t size) {
  std::vector<std::byte> bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>((i + size) % 251);
  return bytes;
}

}  // namespace rgpu::testing
