// What the rest of the device needs of arrays and textures. Call these with Driver::mutex held.
#pragma once

#include "server/simulator/device/driver.hpp"
#include "server/simulator/device/ptx/launch.hpp"

namespace rgpu::cpu {

// Gives a launch the context's objects, and its program's references as they are bound now.
void connect_textures(ptx::Launch& launch, const std::shared_ptr<Context>& context);

void release_arrays_of(const Context& context);

}  // namespace rgpu::cpu
