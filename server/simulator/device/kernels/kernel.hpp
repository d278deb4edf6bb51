// What the calls that take a kernel share.
#pragma once

#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

// Takes a CUfunction, or a CUkernel, which stands for its function in `context`: null means the
// current one.
std::shared_ptr<Kernel> kernel_in(Call& call, CUfunction handle,
                                  const std::shared_ptr<Context>& context = nullptr);

int attribute_of(const ptx::Program& program, const ptx::Function& function,
                 const KernelSettings& settings, CUfunction_attribute attribute);
int attribute_of(const Kernel& kernel, CUfunction_attribute attribute);
void set_attribute(const ptx::Function& function, KernelSettings& settings,
                   CUfunction_attribute attribute, int value);
void parameter_info(const ptx::Function& function, std::size_t index, std::size_t* offset,
                    std::size_t* size);

// How many blocks one multiprocessor holds.
int resident_blocks(const Kernel& kernel, unsigned threads, std::size_t shared_bytes);

void check_block(const ptx::Function& function, const ptx::Dim3& block);

}  // namespace rgpu::cpu
