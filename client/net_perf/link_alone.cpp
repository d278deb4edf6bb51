#include "client/net_perf/link_alone.hpp"

#include "client/call/entry.hpp"
#include "client/memory/regions.hpp"
#include "client/net_perf/cuda.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::net_perf {
namespace {

using shim::Call;
using shim::Lent;

template <class Body>
void in_call(Body body) {
  require(shim::enter(0, nullptr, body), "use the link");
}

}  // namespace

void round_trip() {
  in_call([](Call& call) { return shim::remote::rgpuSource(call, {}, 0, 0); });
}

void upload_to_host(std::span<std::byte> pinned) {
  in_call([&](Call& call) {
    const Lent lent = Lent::find(call, pinned);
    call.pledge(pinned);
    for (std::size_t offset = 0; offset < pinned.size();) {
      const rgpuLoan loan = lent ? lent.loan_at(offset) : rgpuLoan{};
      const rgpuBulk bulk{&pinned[offset], lent ? 0 : std::min(kMaxBulk, pinned.size() - offset)};
      offset += loan.size + bulk.size;
      if (offset == pinned.size()) call.doubt();
      if (const CUresult result = shim::remote::rgpuSink(call, loan, bulk)) return result;
    }
    return CUDA_SUCCESS;
  });
}

void download_from_host(std::span<std::byte> pinned) {
  in_call([&](Call& call) {
    const Lent lent = Lent::find(call, pinned);
    if (!lent) {
      const client::Ticket ticket = call.host_work().expect_download(pinned, call.context_name());
      return shim::remote::rgpuSource(call, {}, pinned.size(), ticket);
    }
    for (std::size_t offset = 0; offset < pinned.size(); offset += lent.loan_at(offset).size) {
      if (const CUresult result = shim::remote::rgpuSource(call, lent.loan_at(offset), 0, 0))
        return result;
    }
    return CUDA_SUCCESS;
  });
}

bool is_encrypted() {
  const auto& connection = shim::calling_thread()->session->client.connection();
  return connection.lease().encrypts(connection.transport());
}

const char* transport_name() {
  return name_of(shim::calling_thread()->session->client.connection().transport());
}

}  // namespace rgpu::net_perf
