// The program's values of the variables in proto/wire/variables.hpp, in the worker's environment.
#pragma once

#include <string_view>

namespace rgpu::worker {

// Takes what forwarded_variables() gave, in place of what it gave before. Other names are left out.
void take_variables(std::string_view variables);

}  // namespace rgpu::worker
