// A server's Status as `rgpu` and `rgpud` show it. What a server says is made safe to print.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "generated/control.pb.h"
#include "proto/control/cli/words.hpp"

namespace rgpu::control {

using Json = nlohmann::ordered_json;

std::string shown(const std::string& words);
std::string json_text(const Json& value);

// "ready", "drained" or "faulty".
std::string state_of(const Device& device, const Status& server);

// "tensorrt 10.8.0, cublas 13.0.2".
std::string libraries_of(const Status& server);

Json json_of(const Device& device, const Status& server);
Json json_of(const LeaseStatus& lease);

std::vector<std::string> lease_headings();
std::vector<std::string> row_of(const LeaseStatus& lease);

}  // namespace rgpu::control
