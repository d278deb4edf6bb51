// What all of a worker's lanes share.
#pragma once

#include <atomic>
#include <optional>

#include "proto/api/driver/tables/driver.h"
#include "proto/base/parts.hpp"
#include "proto/base/sha256.hpp"
#include "server/worker/config.hpp"
#include "server/worker/dispatch/event_timer.hpp"
#include "server/worker/dispatch/handles.hpp"
#include "server/worker/dispatch/host_calls.hpp"
#include "server/worker/driver.hpp"
#include "server/worker/link/accept.hpp"
#include "server/worker/link/gpu_direct.hpp"
#include "server/worker/link/link.hpp"
#include "server/worker/memory/downloads.hpp"
#include "server/worker/memory/mapped_regions.hpp"
#include "server/worker/memory/mirrors.hpp"
#include "server/worker/memory/staging.hpp"
#include "server/worker/output.hpp"

namespace rgpu::worker {

struct Worker {
  explicit Worker(Accepted accepted)
      : link(std::move(accepted.channels), config().grace_seconds != 0) {
    if (accepted.shared_memory) mapped_regions.emplace(std::move(accepted.shared_memory));
    if (!accepted.engine) return;
    transfers = std::make_unique<RegionTransfers>(link, std::move(accepted.engine));
    downloads.write_by(*transfers);
    gpu_direct.emplace(*transfers->first_card(), transfers->first_path());
  }

  // Sends all that finished work has produced. Makes no CUDA call.
  void settle(Audience audience, bool polled = false) {
    mirrors.send_changes(audience, polled, [this, audience] {
      output.send(audience);
      downloads.deliver_finished(audience);
    });
  }

  Link link;
  std::optional<MappedRegions> mapped_regions;  // on shared memory
  std::unique_ptr<RegionTransfers> transfers;   // if the first link was verbs, with regions
  std::optional<GpuDirect> gpu_direct;          // with a RegionTransfers
  std::unique_ptr<const Driver> driver;         // set before the first command is read
  Handles handles;
  EventTimer event_timer{handles};
  Parts parts;
  Staging staging;
  Downloads downloads{link};
  Mirrors mirrors{link};
  Output output{link};
  HostCalls host_calls{link, [this] { settle(Audience::kNobody); }};

  std::atomic<bool> has_captured = false;
  std::atomic<bool> has_blocking_launches = false;  // so any reply can show work to be done

  // Counts the times that a context has come or gone, after which a lane sets its own again.
  std::atomic<std::uint64_t> context_changes = 0;
};

// What a lane keeps between commands. Only its thread uses it.
struct LaneState {
  bool has_failed_in(HandleId id) const { return id != 0 && id == failed_context; }

  HandleId context = 0;
  bool context_is_gone = false;
  std::uint64_t context_changes = 0;
  HandleId failed_context = 0;  // of a deferred command since the last of those changes
  Buffer reply;
  Buffer outputs;                      // behind the rgpuBytes that a hand-written call returns
  Buffer image;                        // a module's, as it arrives
  std::optional<Digest> image_digest;  // if the content cache may have it
  std::unordered_map<HandleId, std::vector<rgpuParameter>>
      layouts;                    // of the functions it has launched
  std::vector<void*> parameters;  // of the last launch
  EventTimer::Order events_to_time;
  std::uint64_t bytes_run = 0;
  std::uint64_t bytes_credited = 0;
  std::uint64_t staged_since_reply = 0;  // bytes of regions
  bool settling = false;                 // the command has the note `settles`
  bool closed = false;
};

}  // namespace rgpu::worker
