#include "server/daemon/metrics.hpp"

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::daemon {
namespace {

using pool::Device;
using pool::Ledger;

std::string label(const char* name, const std::string& value) {
  std::string escaped;
  for (const char letter : control::shown(value)) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return text(name, "=\"", escaped, "\"");
}

// The samples of one metric must stand together, so they are gathered by name.
class Page {
 public:
  template <class Number>
  void add(const std::string& name, const char* help, const std::string& labels, Number value) {
    std::string& lines = metrics_[name];
    if (lines.empty()) {
      lines = text("# HELP rgpu_", name, " ", help, "\n# TYPE rgpu_", name,
                   name.ends_with("_total") ? " counter\n" : " gauge\n");
    }
    lines += text("rgpu_", name, labels.empty() ? "" : text("{", labels, "}"), " ", +value, "\n");
  }

  std::string str() const {
    std::string all;
    for (const auto& [name, lines] : metrics_) all += lines;
    return all;
  }

 private:
  std::map<std::string, std::string> metrics_;
};

void add_device(Page& page, const pool::Pool& pool, const Ledger& ledger, const Device& device) {
  const std::string gpu = text(label("gpu", text(device.index)), ",", label("uuid", device.label),
                               ",", label("name", device.name));
  const Ledger::DeviceSums& sums = ledger.of(device.index);
  page.add("gpu_memory_bytes", "The memory that a GPU has.", gpu, device.bytes);
  page.add("gpu_memory_reserved_bytes", "The sum of the shares on a GPU.", gpu, sums.reserved);
  page.add("gpu_memory_used_bytes", "What leases hold of a GPU.", gpu, sums.used);
  page.add("gpu_offered", "1 unless a GPU is drained or faulty.", gpu, pool.offers(device));
  page.add("gpu_faulty", "1 after a fatal Xid, an uncorrectable ECC error or a failed self-test.",
           gpu, !device.fault.empty());
  if (device.reading.utilisation_percent != Reading::kUnknown) {
    page.add("gpu_utilisation_ratio", "The part of the time in which a kernel ran.", gpu,
             device.reading.utilisation_percent / 100.0);
  }
}

void add_tenant(Page& page, const std::string& name, const Ledger::TenantSums& sums,
                const pool::TenantCounts& counts, std::size_t waiting) {
  const std::string tenant = label("tenant", name);
  page.add("leases", "Leases that are held.", tenant, sums.leases);
  page.add("leases_granted_total", "Leases that were granted.", tenant, counts.leases_granted);
  page.add("queue_length", "Requests that wait.", tenant, waiting);
  page.add("queue_wait_seconds_total", "How long granted requests had waited.", tenant,
           std::chrono::duration<double>(counts.waited).count());
  page.add("workers", "Client processes that are served.", tenant, sums.workers);
  page.add("tenant_memory_reserved_bytes", "The sum of a tenant's shares.", tenant, sums.reserved);
  page.add("tenant_memory_used_bytes", "The GPU memory that a tenant holds.", tenant, sums.used);
  page.add("tenant_memory_pinned_bytes", "The server's memory that a tenant has pinned.", tenant,
           sums.pinned);
  page.add("allocations_refused_total",
           "Times that a share, a quota or a limit had too little room.", tenant,
           counts.allocations_refused);
  for (const char* transport : {"shm", "rdma", "tcp"}) {
    const auto found = counts.traffic.find(transport);
    const auto [received, sent] =
        found != counts.traffic.end() ? found->second : decltype(found->second){};
    for (const auto& [direction, bytes] :
         {std::pair("received", received), std::pair("sent", sent)}) {
      page.add("link_bytes_total", "Bytes between clients and workers, as the server sees them.",
               text(tenant, ",", label("transport", transport), ",", label("direction", direction)),
               bytes);
    }
  }
}

}  // namespace

std::string metrics_of(pool::Pool& pool, const pool::Queue& queue, std::uint64_t refusals) {
  take_back_spare(pool);
  const Ledger ledger(pool);
  Page page;
  page.add("build_info", "Always 1; its label has rgpud's release.", label("release", RGPU_RELEASE),
           1);
  page.add("drained", "1 while the server is drained.", "", pool.is_drained);
  page.add("connections_refused_total", "Connections that were refused, as for a bad token.", "",
           refusals);
  for (const Device& device : pool.devices) add_device(page, pool, ledger, device);
  for (const auto& [name, counts] : pool.counts)
    add_tenant(page, name, ledger.of(name), counts, queue.size_of(name));
  return page.str();
}

}  // namespace rgpu::daemon
