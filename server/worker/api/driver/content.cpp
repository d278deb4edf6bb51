// Engines and large module images, from the link or from the cache.

#include <lz4.h>
#include <sys/mman.h>

#include "generated/content/worker_calls.hpp"
#include "proto/base/available_memory.hpp"
#include "proto/base/text.hpp"
#include "server/worker/memory/content_cache.hpp"

namespace rgpu::worker {
namespace {

// With a byte to spare, for the NUL that the linker's input gets.
std::span<std::byte> reserve(Buffer& image, std::size_t size) {
  image = {};
  if (size >= available_memory()) throw Rejection{CUDA_ERROR_OUT_OF_MEMORY};
  try {
    image.extend(size + 1);
  } catch (const std::bad_alloc&) {
    throw Rejection{CUDA_ERROR_OUT_OF_MEMORY};
  }
  // Faults on small pages would be slower than the link.
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = image.data();
  if (std::size_t rest = size; std::align(kHugePage, kHugePage, start, rest) != nullptr) {
    madvise(start, rest / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  image.clear();
  return image.extend(size);
}

Digest digest_in(rgpuBytes bytes) {
  if (bytes.size != sizeof(Digest)) throw ProtocolError("a digest has the wrong length");
  return Reader(bytes_at(bytes.data, bytes.size)).get<Digest>();
}

}  // namespace

CUresult by_hand::rgpuOfferContent(Request& request, size_t size, rgpuBytes digest, int* found,
                                   size_t* largest) {
  const ContentCache cache;
  Buffer& image = request.lane().image;
  const std::span<std::byte> room = reserve(image, size);
  required(largest) = cache.capacity();
  required(found) = digest.size != 0 && cache.load(digest_in(digest), room);
  if (*found == 0) image.clear();
  request.lane().image_digest = *found != 0 ? std::optional(digest_in(digest)) : std::nullopt;
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuFindContent(Request& request, size_t size, rgpuBytes digest) {
  int found = 0;
  std::size_t largest = 0;
  try {
    return rgpuOfferContent(request, size, digest, &found, &largest);
  } catch (const Rejection&) {
    return CUDA_SUCCESS;  // the offer that follows reports it
  }
}

CUresult by_hand::rgpuSendContent(Request& request, size_t offset, rgpuBulk piece) {
  Buffer& image = request.lane().image;
  if (offset != image.size()) throw ProtocolError("a piece of content is out of place");
  image.append(bytes_at(piece.data, piece.size));
  request.worker().link.copies() += piece.size;
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuSendPackedContent(Request& request, size_t offset, rgpuBulk piece) {
  std::vector<char> plain(kMaxBulk);
  const int size = LZ4_decompress_safe(static_cast<const char*>(piece.data), plain.data(),
                                       static_cast<int>(piece.size), kMaxBulk);
  if (size < 0) throw ProtocolError("a piece of content does not decompress");
  return rgpuSendContent(request, offset, {plain.data(), static_cast<std::size_t>(size)});
}

CUresult by_hand::rgpuKeepContent(Request& request, rgpuBytes digest) {
  ContentCache().keep(digest_in(digest), request.lane().image.bytes());
  request.lane().image_digest = digest_in(digest);
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
