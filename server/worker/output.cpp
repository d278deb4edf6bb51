#include "server/worker/output.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdio>
#include <vector>

#include "proto/fd.hpp"

namespace rgpu::worker {

void Output::capture() {
  const std::lock_guard lock(mutex_);
  if (captured_) return;
  const Fd file(memfd_create("rgpu-output", MFD_CLOEXEC));
  captured_ =
      file && fcntl(file.get(), F_SETFL, O_APPEND) == 0 && dup2(file.get(), STDOUT_FILENO) >= 0;
}

void Output::send(Audience audience) {
  if (!captured_) return;
  const std::lock_guard lock(mutex_);
  std::fflush(stdout);
  const off_t end = lseek(STDOUT_FILENO, 0, SEEK_END);
  if (end <= sent_) return;
  std::vector<std::byte> piece(std::min<std::size_t>(end - sent_, kMaxBody));
  for (ssize_t count = 0;
       sent_ < end && (count = pread(STDOUT_FILENO, piece.data(), piece.size(), sent_)) > 0;
       sent_ += count) {
    link_.send({FrameType::kOutput, bytes_at(piece.data(), count)}, audience);
  }
  fallocate(STDOUT_FILENO, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, sent_);
}

}  // namespace rgpu::worker
