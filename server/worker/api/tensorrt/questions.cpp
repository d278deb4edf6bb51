// The call rgpuTensorRt: sorts the client's questions, and answers those about blobs and plugins.

#include <unistd.h>

#include "generated/tensorrt/worker_calls.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/mapping.hpp"
#include "server/common/log.hpp"
#include "server/worker/api/tensorrt/calls.hpp"
#include "server/worker/api/tensorrt/execution_contexts.hpp"
#include "server/worker/variables.hpp"

namespace rgpu::worker {
namespace {

using namespace trt;

struct TensorRt : Part {
  std::mutex opening;
  std::unique_ptr<TensorRtCalls> owned;
  std::atomic<TensorRtCalls*> calls = nullptr;
};

void open(Request& request, TensorRt& part, Reader in, Buffer& reply) {
  const auto release = in.get<Release>();
  const auto ticket = in.get<std::uint64_t>();
  const auto product = in.get<std::uint8_t>();
  if (product >= kProducts.size()) throw ProtocolError("a TensorRT product is of no known kind");
  const bool may_hold = in.get<std::uint8_t>() != 0;
  const int cuda = in.get<std::uint8_t>();
  const std::lock_guard lock(part.opening);
  if (!part.owned) {
    part.owned = std::make_unique<TensorRtCalls>(request.worker(), kProducts[product], release,
                                                 cuda, ticket, may_hold);
  }
  part.calls = part.owned.get();
  const TensorRtLibrary& library = part.owned->library();
  reply.put(Outcome::kDone);
  for (const std::string* words : {&library.table(), &library.notes()}) {
    reply.put_sized(bytes_at(words->data(), words->size()));
  }
  for (const std::string& failure : part.owned->plugins().failures()) {
    reply.put_sized(bytes_at(failure.data(), failure.size()));
  }
}

Blob blob_of(HandleId id, Buffer bytes) {
  const std::size_t size = bytes.size();
  if (size == 0) bytes.put(Word{0});  // so that its address is not null
  const std::span place(bytes.data(), size);
  return {id, std::move(bytes), place};
}

std::span<std::byte> from_offset(const Blob& blob, Reader& in) {
  const auto offset = in.get<std::uint64_t>();
  if (offset > blob.bytes.size()) throw ProtocolError("an offset is outside its blob");
  return blob.bytes.subspan(offset);
}

void serve_blob(Request& request, TensorRtObjects& objects, Ask ask, Reader in, Buffer& reply) {
  const auto id = in.get<HandleId>();
  if (ask == Ask::kMake) {
    const auto owner = in.get<HandleId>();
    const auto size = in.get<std::uint64_t>();
    // A kernel that overcommits would grant it, and kill the worker as the bytes arrive.
    if (size / kPageBytes > static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)))
      throw std::bad_alloc();
    Buffer room;
    room.extend(size);
    objects.add_blob(blob_of(id, std::move(room)), owner);
  } else if (ask == Ask::kAdopt) {
    objects.add_blob(blob_of(id, std::exchange(request.lane().image, {})), 0);
  } else if (ask == Ask::kWrite) {
    const auto blob = objects.find_blob(id);
    const std::span room = from_offset(*blob, in);
    if (in.rest().size() > room.size()) throw ProtocolError("bytes do not fit their blob");
    std::copy(in.rest().begin(), in.rest().end(), room.begin());
  } else if (ask == Ask::kRead) {
    const auto blob = objects.find_blob(id);
    const Bytes rest = from_offset(*blob, in);
    reply.append(rest.first(std::min(rest.size(), kReadPiece)));
    if (rest.size() <= kReadPiece && !blob->has_owner) objects.take_blob(id);
  } else if (ask == Ask::kDrop) {
    objects.take_blob(id);
  } else {
    throw Refusal("the server knows no such question about TensorRT");
  }
}

// The program did not make these calls, and may be inside its loader.
void serve_plugins(TensorRtCalls& calls, Ask ask, Reader in, Buffer& reply) {
  const TensorRtCalls::Quiet quiet;
  if (ask == Ask::kCreator) {
    std::array<std::string, 3> key;
    for (std::string& part : key) part = as_text(in.take_sized());
    return reply.put<std::uint8_t>(
        calls.libraries().has_creator(key[0].c_str(), key[1].c_str(), key[2].c_str()));
  }
  const auto use = in.get<LibraryUse>();
  const auto id = in.get<HandleId>();
  const auto file = id != 0 ? calls.objects().take_blob(id) : nullptr;
  calls.libraries().offer(std::string(as_text(in.rest())), use,
                          file ? std::optional<Bytes>(file->bytes) : std::nullopt, reply);
}

// False if a deferred call has failed.
bool serve_question(Request& request, Reader in, Buffer& reply) {
  auto& part = request.worker().parts.get<TensorRt>();
  auto ask = in.get<Ask>();
  Buffer staged;
  if (ask == Ask::kLong) {
    staged = std::exchange(request.lane().image, {});
    in = Reader(staged.bytes());
    ask = in.get<Ask>();
  }
  if (ask == Ask::kOpen) {
    open(request, part, in, reply);
    return true;
  }
  if (ask == Ask::kVariables) {
    take_variables(as_text(in.rest()));
    reply.put(Outcome::kDone);
    return true;
  }
  TensorRtCalls* calls = part.calls;
  if (calls == nullptr) throw ProtocolError("TensorRT is called before it is opened");
  bool succeeded = true;
  if (ask == Ask::kCall) {
    succeeded = calls->call(request, in.rest(), reply);
  } else if (ask == Ask::kAnswer) {
    calls->answer(request, in, reply);
  } else if (ask == Ask::kTake) {
    calls->take(request, in.get<Nudge>(), reply);
  } else if (ask == Ask::kLibrary || ask == Ask::kCreator) {
    reply.put(Outcome::kDone);
    serve_plugins(*calls, ask, in, reply);
  } else if (ask == Ask::kDescribe) {
    reply.put(Outcome::kDone);
    describe_context(*calls, in.get<HandleId>(), reply);
  } else if (ask == Ask::kAhead) {
    reply.put(Outcome::kDone);
    answer_ahead(request, *calls, in, reply);
  } else {
    reply.put(Outcome::kDone);
    serve_blob(request, calls->objects(), ask, in, reply);
  }
  if (const std::uint64_t size = reply.size(); size > sizeof(Outcome) + kReadPiece) {
    const HandleId blob = calls->objects().add_blob(blob_of(0, std::exchange(reply, {})), 0)->id;
    reply.put(Outcome::kLong);
    reply.put(std::array{blob, size});
  }
  return succeeded;
}

bool refuse(Request& request, const Refusal& refusal, Buffer& reply) {
  const std::string_view reason = std::string_view(refusal.what()).substr(0, kMaxInline);
  reply.clear();
  reply.put(Outcome::kRefused);
  reply.put(refusal.severity);
  reply.put_sized(bytes_at(reason.data(), reason.size()));
  if (request.header().waits == 0) log::warn("a deferred call of TensorRT failed: ", reason);
  return request.header().waits != 0;
}

}  // namespace

CUresult by_hand::rgpuTensorRt(Request& request, rgpuBytes question, rgpuBytes* reply, int* bound) {
  Buffer& out = request.lane().outputs;
  bool succeeded = false;
  try {
    succeeded = serve_question(request, Reader(bytes_at(question.data, question.size)), out);
  } catch (const Refusal& refusal) {
    succeeded = refuse(request, refusal, out);
  } catch (const std::bad_alloc&) {
    succeeded = refuse(request, Refusal("the server is out of memory"), out);
  }
  *reply = {out.data(), out.size()};
  required(bound) = request.device_bound_by_library();
  return succeeded ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace rgpu::worker
