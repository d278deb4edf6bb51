// That a card has registered GPU memory does not show that it can reach it. An IOMMU, ACS or a PCIe
// bridge between the two can drop or garble transfers without an error.
#pragma once

#include "proto/link/verbs/queue_pair.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker {

// Makes the card's writes visible to the current context's device.
CUresult flush_card_writes(const Driver& driver);

// Has the card read one pattern from the memory and write another to it, and checks each against
// the driver's own copies. Returns what went wrong, or nothing.
std::string test_gpu_direct(const Driver& driver, verbs::Device& card, const verbs::Path& path,
                            ibv_sge memory, bool needs_flush);

}  // namespace rgpu::worker
