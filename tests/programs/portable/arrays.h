/* What the cases of arrays, textures and strided copies share. */
#pragma once

#include "../harness.h"

CUarray new_array(CUarray_format format, unsigned channels, CUextent3D size, unsigned flags);

/* Copy a whole array from and to rows without gaps. `element` is in bytes. */
void write_array(CUarray array, const void* data, size_t element);
void read_array(void* data, CUarray array, size_t element);

CUDA_RESOURCE_DESC resource_of(CUarray array);
