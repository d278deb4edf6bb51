#include "server/worker/variables.hpp"

#include <unistd.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <set>
#include <vector>

#include "proto/wire/variables.hpp"

namespace rgpu::worker {

// setenv may free the array while one of the driver's threads reads it, so this makes a new one and
// frees none. The server's own value stays behind the program's, and counts again without it.
void take_variables(std::string_view variables) {
  static std::mutex mutex;
  static auto& strings = *new std::set<std::string>;
  static auto& arrays = *new std::list<std::vector<const char*>>;
  const std::lock_guard lock(mutex);
  std::vector<const char*> entries;
  for (const std::string_view variable : split(variables, '\0')) {
    if (is_forwarded(variable)) entries.push_back(strings.emplace(variable).first->c_str());
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto given = strings.find(*entry);
    if (given == strings.end() || given->c_str() != *entry) entries.push_back(*entry);
  }
  entries.push_back(nullptr);
  const char* const* array = arrays.emplace_back(std::move(entries)).data();
  __atomic_store_n(&environ, const_cast<char**>(array), __ATOMIC_RELEASE);
}

}  // namespace rgpu::worker
