// What the user is told when NVIDIA's runtime asks to check the driver, which rgpu does not serve.
#pragma once

namespace rgpu::shim::old_runtime {

// Says once, for each file, what it is and what to use in its place. Unless the file is exempt,
// every context fails from then on. `id` is the table's, as the caller passed it.
void note_driver_check(const void* id);

// The same for another table that rgpu lacks, if the library that asks for it cannot do without.
void explain_unknown_table(const void* id);

}  // namespace rgpu::shim::old_runtime
