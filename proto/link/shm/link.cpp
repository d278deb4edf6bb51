#include "proto/link/shm/link.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include "proto/base/text.hpp"
#include "proto/link/set_up.hpp"
#include "proto/link/shm/registrar.hpp"
#include "proto/link/shm/stream.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::shm {
namespace {

enum class Side { kClient, kWorker };

std::uint64_t size_of(const Fd& file) {
  struct stat facts {};
  return fstat(file.get(), &facts) == 0 ? facts.st_size : 0;
}

// Growing a file past `ulimit -f` would raise a signal.
Fd make_file() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  const std::uint64_t size = std::min<std::uint64_t>(limit.rlim_cur, std::uint64_t{1} << 60);
  if (size < kFirstRegion)
    throw LinkError("`ulimit -f` leaves no room for shared memory. Raise it");
  Fd file = Fd::out_of_the_way(memfd_create("rgpu-link", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    throw LinkError(text("cannot make shared memory: ", errno_text(errno), ". Allow memfd_create"));
  }
  return file;
}

void open_channels(Channels& channels, const Fd& file, std::span<Fd> sockets, Side side) {
  const auto memory = std::make_shared<const Mapping>(Mapping::shared(file.get(), 0, kFirstRegion));
  if (!*memory) throw LinkError(text("cannot map shared memory: ", errno_text(errno)));
  memory->advise(MADV_DONTFORK);

  auto ring = [&](std::size_t index, bool writes) {
    RingState& state = reinterpret_cast<RingState*>(memory->data())[index];
    return Ring{writes ? &state.writer : &state.reader, writes ? &state.reader : &state.writer,
                memory->bytes().subspan(ring_offset(index), kRingBytes.at(index)),
                std::move(sockets[index])};
  };
  auto channel = [&](std::size_t first, Urgency urgency) {
    const std::size_t out = side == Side::kClient ? first : first + 1;
    return std::make_unique<Channel>(
        std::make_unique<Stream>(memory, ring(out, true), ring(out ^ 1, false), urgency));
  };
  channels.commands = channel(0, Urgency::kSpinFirst);
  channels.side = channel(2, Urgency::kSleepAtOnce);
}

}  // namespace

ClientEnd connect(Fd socket) {
  Fd file = make_file();
  std::vector<Fd> own;
  std::vector<Fd> theirs;
  std::vector<int> offered{file.get()};
  std::vector<int> timed;
  for (std::size_t ring = 0; ring < kRingBytes.size(); ++ring) {
    auto [near, far] = unix_socket::pair();
    offered.push_back(far.get());
    timed.push_back(near.get());
    tcp::limit_read_time(near.get(), std::chrono::seconds(kLinkTimeoutSeconds));
    own.push_back(std::move(near));
    theirs.push_back(std::move(far));
  }
  ClientEnd end;
  open_channels(end, file, own, Side::kClient);
  SetUp set_up(socket);
  unix_socket::send_descriptors(socket, offered);
  theirs.clear();
  set_up.receive();
  prove(end);
  for (const int ring_socket : timed) tcp::limit_read_time(ring_socket, {});
  const std::uint64_t size = size_of(file);
  end.registrar = std::make_unique<Registrar>(std::move(file), size);
  return end;
}

WorkerEnd accept(Fd socket) {
  SetUp set_up(socket);
  WorkerEnd end;
  set_up.or_refuse([&] {
    std::vector<Fd> given = unix_socket::receive_descriptors(socket);
    if (given.size() != 1 + kRingBytes.size()) {
      throw ProtocolError("a shared-memory link came without its descriptors");
    }
    // A file that could shrink would end this process with SIGBUS.
    const int seals = fcntl(given[0].get(), F_GET_SEALS);
    if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || size_of(given[0]) < kFirstRegion) {
      throw ProtocolError("the shared memory is not sealed, or is too small");
    }
    open_channels(end, given[0], std::span(given).subspan(1), Side::kWorker);
    end.file = std::move(given[0]);
  });
  set_up.send({});
  echo_proof(end);
  return end;
}

Mapping map_span(const Fd& file, const RegionSpan& span, std::uint64_t place) {
  const std::uint64_t size = size_of(file);
  if (span.address < kFirstRegion || span.address > size || span.size > size - span.address)
    return {};
  return Mapping::shared(file.get(), span.address, span.size, place);
}

}  // namespace rgpu::shm
