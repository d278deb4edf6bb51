#include "proto/wire/content.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

namespace rgpu {
namespace {

constexpr int kMaxThreads = 8;

std::size_t usable_threads() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return kMaxThreads;
  return std::min(CPU_COUNT(&cpus), kMaxThreads);
}

// The caller is one of the threads. The others take none of the program's signals.
void run_together(std::size_t count, const std::function<void()>& work) {
  std::vector<std::thread> others;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    while (others.size() + 1 < count) others.emplace_back(std::cref(work));
  } catch (const std::exception&) {
    // Those that did start do it all.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  work();
  for (std::thread& other : others) other.join();
}

}  // namespace

std::optional<Digest> content_digest(std::span<const std::byte> content, const ChunkStep& step) {
  std::vector<Digest> chunks((content.size() + kContentChunk - 1) / kContentChunk);
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  run_together(std::min(chunks.size(), usable_threads()), [&] {
    for (std::size_t index = next++; index < chunks.size() && !failed; index = next++) {
      const std::size_t offset = index * kContentChunk;
      const std::size_t size = std::min(kContentChunk, content.size() - offset);
      if (step && !step(offset, size)) {
        failed = true;
      } else {
        chunks[index] = sha256(content.subspan(offset, size));
      }
    }
  });
  if (failed) return std::nullopt;
  return sha256(std::as_bytes(std::span(chunks)));
}

Digest content_digest(std::span<const std::byte> content) {
  return content_digest(content, {}).value_or(Digest{});
}

}  // namespace rgpu
