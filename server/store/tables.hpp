// The tables of TensorRT's interface that `rgpud libraries` finds and adds.
#pragma once

#include <set>

#include "server/store/source.hpp"

namespace rgpu::libraries {

using Release = std::pair<const Family*, Version>;

// Empty if there is none.
fs::path table_of(const Family& family, const Version& version);

// Makes those that the source's headers give, and warns of each release that still has none.
void add_missing_tables(const Source& source, const std::set<Release>& releases);

}  // namespace rgpu::libraries
