// What modules, libraries and the linker share: from PTX to a program, and on to a module.
#pragma once

#include <string>

#include "server/simulator/device/call.hpp"
#include "server/simulator/device/kernels/jit_options.hpp"

namespace rgpu::cpu {

// These three throw LoadError. translate() checks the device's limits as well as the syntax.
ptx::Program translate(std::string_view source, const ptx::Allocator& allocate);
// For questions only: its variables have no memory.
ptx::Program outline(std::string_view source);
// Holds the lock throughout. Managed variables that are in `shared` get no memory of their own.
std::shared_ptr<Module> add_module(Call& call, const std::shared_ptr<Context>& context,
                                   std::string_view source, const ptx::Variables& shared = {});
void remove_module(Call& call, Module& module);

void find_variable(const ptx::Variables& variables, const char* name, CUdeviceptr* address,
                   std::size_t* size);

std::span<const std::byte> image_at(const void* image);
std::vector<std::byte> read_file(const char* path);

}  // namespace rgpu::cpu
