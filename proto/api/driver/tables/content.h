/* The calls of content.txt. A `digest` is that of proto/wire/content.hpp. */
#pragma once

#include "proto/api/driver/tables/driver.h"

/* Makes room for the content where rgpuStageImage puts an image, and fills it if the cache has it.
 * The digest may be empty. `largest` is the size up to which the server caches. */
CUresult rgpuOfferContent(size_t size, rgpuBytes digest, int* found, size_t* largest);

/* The same without an answer. If it is not there, the call that uses the image gives
 * FILE_NOT_FOUND. */
CUresult rgpuFindContent(size_t size, rgpuBytes digest);

/* The pieces come in order. */
CUresult rgpuSendContent(size_t offset, rgpuBulk piece);

/* The same for a piece that is one LZ4 block. */
CUresult rgpuSendPackedContent(size_t offset, rgpuBulk piece);

/* Caches what has been sent, if it can. The content stays for the next call either way. */
CUresult rgpuKeepContent(rgpuBytes digest);
