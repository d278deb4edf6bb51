/* ONNX Runtime's providers take TensorRT's objects for granted, and crash if there are none. But it
 * falls back on its other providers if one fails to load, as where TensorRT is not installed. So a
 * provider loads only if the server will serve the TensorRT that it is linked with. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* Whether to fail a dlopen of this file. It calls `driver`, rgpu's libcuda, which may load more
 * libraries, so the loader must not be in the middle of adding any. */
bool is_unserved_provider(const char* path, const struct link_map* driver);
