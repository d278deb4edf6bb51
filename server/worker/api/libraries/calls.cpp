// The two calls of proto/api/driver/tables/libraries.txt.

#include "generated/libraries/worker_calls.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"
#include "server/common/log.hpp"
#include "server/worker/api/libraries/arguments.hpp"
#include "server/worker/api/libraries/start_failure.hpp"
#include "server/worker/variables.hpp"

namespace rgpu::worker {
namespace {

using namespace lib;
using libraries::LoadedLibrary;
using libraries::Refusal;

struct Libraries : Part {
  Libraries() {
    for (const Function& function : functions()) {
      if (function.mode < Mode::kHome) by_number.emplace(function.number, &function);
    }
  }

  LoadedLibrary* find(int library, int major) {
    const std::lock_guard lock(mutex);
    const auto found = loaded.find({library, major});
    return found != loaded.end() ? found->second.get() : nullptr;
  }

  std::unordered_map<std::uint32_t, const Function*> by_number;
  libraries::Objects objects;
  std::mutex loading;  // taken before `mutex`
  std::mutex mutex;
  std::map<std::pair<int, int>, std::unique_ptr<LoadedLibrary>> loaded;
};

// The status, which is 0 for a function that has none.
int run(Request& request, Libraries& all, const Function& function, int major, Reader question,
        Buffer& reply) {
  LoadedLibrary* library = all.find(function.library, major);
  if (library == nullptr) throw ProtocolError("a library is called before it is opened");
  void* address = library->address_of(function);
  libraries::Arguments arguments(request, all.objects, function, question);
  const std::uint64_t result = invoke(function, address, arguments.words());
  const int status = function.result == Result::kStatus ? static_cast<int>(result) : 0;
  if (status == 0) arguments.note_changes();
  if (status != 0 && libraries::makes_handle(function))
    say_once(libraries::explain_start_failure(request.driver(), function, status));
  if (request.header().waits == 0) return status;

  // The library sets the thread's context as it likes, and its kernels may have finished.
  request.lane().context_changes = UINT64_MAX;
  if (function.works()) request.settles();
  reply.put(Outcome::kDone);
  if (function.result == Result::kText) {
    const char* words = as_handle<const char*>(result);
    reply.put_sized(bytes_at(words, words != nullptr ? std::strlen(words) : 0));
  } else {
    reply.put(result);
  }
  arguments.put_results(reply);
  return status;
}

void refuse(const Refusal& refusal, Buffer& reply) {
  reply.put(Outcome::kRefused);
  reply.put(refusal.why);
  reply.put_sized(bytes_at(refusal.what(), std::strlen(refusal.what())));
}

int serve_question(Request& request, Reader in, Buffer& reply) {
  auto& all = request.worker().parts.get<Libraries>();
  const auto question = in.get<Question>();
  const auto found = all.by_number.find(question.function);
  if (found == all.by_number.end()) throw Rejection{CUDA_ERROR_NOT_SUPPORTED};
  const Function& function = *found->second;
  try {
    return run(request, all, function, static_cast<int>(question.major), in, reply);
  } catch (const Refusal& refusal) {
    refuse(refusal, reply);
    return lib::libraries()[function.library].status_for(refusal.why);
  }
}

int serve_questions(Request& request, Reader in, Buffer& reply) {
  if (Reader(in).get<Question>().function != kSeveral) return serve_question(request, in, reply);
  in.take(sizeof(Question));
  reply.put(Outcome::kDone);
  int status = 0;
  for (Buffer one; status == 0 && !in.done(); one.clear()) {
    status = serve_question(request, Reader(in.take_sized()), one);
    reply.put_sized(one.bytes());
  }
  return status;
}

}  // namespace

CUresult by_hand::rgpuOpenLibrary(Request& request, int library, int major, int minor, int patch,
                                  int cuda, int cublas_minor, int cublas_patch, rgpuBytes variables,
                                  rgpuBytes* message, int* is_refused) {
  if (static_cast<std::size_t>(library) >= lib::libraries().size()) return CUDA_ERROR_NOT_SUPPORTED;
  auto& all = request.worker().parts.get<Libraries>();
  const std::lock_guard one_loader(all.loading);
  required(is_refused) = 0;
  if (all.find(library, major) != nullptr) return CUDA_SUCCESS;
  std::string words;
  try {
    take_variables(as_text(bytes_at(variables.data, variables.size)));
    const libraries::Wanted wanted{{major, minor, patch}, cuda, {cuda, cublas_minor, cublas_patch}};
    auto loaded =
        std::make_unique<LoadedLibrary>(lib::libraries()[library], wanted, request.driver());
    words = loaded->warning();
    const std::lock_guard lock(all.mutex);
    all.loaded[{library, major}] = std::move(loaded);
  } catch (const Refusal& why) {
    words = why.what();
    *is_refused = 1;
  }
  if (!words.empty()) log::warn(words);
  Buffer& out = request.lane().outputs;
  out.append(bytes_at(words.data(), words.size()));
  *message = {out.data(), out.size()};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuLibraryCall(Request& request, rgpuBytes question, rgpuBytes* reply,
                                  int* bound) {
  Buffer& out = request.lane().outputs;
  const Buffer staged = question.size == 0 ? std::move(request.lane().image) : Buffer();
  const Reader in(question.size == 0 ? staged.bytes() : bytes_at(question.data, question.size));
  const int status = serve_questions(request, in, out);
  if (out.size() > kMaxCommand) {
    request.lane().image = std::move(out);
    out = {};
    out.put(Outcome::kLong);
    out.put<std::uint64_t>(request.lane().image.size());
  }
  *reply = {out.data(), out.size()};
  required(bound) = request.device_bound_by_library();
  if (status == 0 || request.header().waits != 0) return CUDA_SUCCESS;
  return static_cast<CUresult>(kDeferredFailure + (status & 0xFFFF));
}

}  // namespace rgpu::worker
