// Arrays whose pointers lead on to more of the program's memory.
#pragma once

#include "proto/wire/codec.hpp"

namespace rgpu::shim::libraries {

// Appends what each pointer of the block leads to, as sized bytes. The form is one for which
// lib::holds_lists is true. False if that memory cannot be read, or is over the limit.
bool pack_lists(Bytes block, int form, Buffer& packed);

}  // namespace rgpu::shim::libraries
