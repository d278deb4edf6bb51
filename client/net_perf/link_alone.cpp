#include "client/net_perf/link_alone.hpp"

#include "client/call/entry.hpp"
#include "client/memory/regions.hpp"
#include "client/net_perf/cuda.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::net_perf {
namespace {

using client::Call;
using client::RegionView;

template <class Body>
void in_call(Body body) {
  require(client::enter(0, nullptr, body), "use the link");
}

}  // namespace

void round_trip() {
  in_call([](Call& call) { return client::remote::rgpuSource(call, {}, 0, 0); });
}

void upload_to_host(std::span<std::byte> pinned) {
  in_call([&](Call& call) {
    const RegionView registered = RegionView::find(call, pinned);
    for (std::size_t offset = 0; offset < pinned.size();) {
      const rgpuRegionSpan span = registered ? registered.span_at(offset) : rgpuRegionSpan{};
      const rgpuBulk bulk{&pinned[offset],
                          registered ? 0 : std::min(kMaxBulk, pinned.size() - offset)};
      offset += span.size + bulk.size;
      client::Terms terms = client::wait_if(offset == pinned.size());
      terms.sending.is_stable = true;
      if (const CUresult result = client::remote::rgpuSink(call, span, bulk, terms)) return result;
    }
    return CUDA_SUCCESS;
  });
}

void download_from_host(std::span<std::byte> pinned) {
  in_call([&](Call& call) {
    const RegionView registered = RegionView::find(call, pinned);
    if (!registered) {
      const client::Ticket ticket = call.host_work().expect_download(pinned, call.context_id());
      return client::remote::rgpuSource(call, {}, pinned.size(), ticket);
    }
    for (std::size_t offset = 0; offset < pinned.size();
         offset += registered.span_at(offset).size) {
      if (const CUresult result =
              client::remote::rgpuSource(call, registered.span_at(offset), 0, 0))
        return result;
    }
    return CUDA_SUCCESS;
  });
}

bool is_encrypted() {
  bool encrypts = false;
  in_call([&](Call& call) {
    const auto& connection = call.session().client.connection();
    encrypts = connection.lease().encrypts(connection.transport());
    return CUDA_SUCCESS;
  });
  return encrypts;
}

const char* transport_name() {
  const char* name = nullptr;
  in_call([&](Call& call) {
    name = name_of(call.session().client.connection().transport());
    return CUDA_SUCCESS;
  });
  return name;
}

}  // namespace rgpu::net_perf
