// Events that several processes record and wait for.
#pragma once

#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

// What stands for the event's latest record, in whichever process that was.
Marker latest_record(const Event& event);

// After a record in this stream: tells the other processes, if there are any.
void publish_record(const Event& event, const std::shared_ptr<Stream>& stream);

}  // namespace rgpu::cpu
