#include "server/worker/output.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include <array>
#include <csignal>
#include <cstdio>

#include "proto/base/fd.hpp"
#include "server/common/log.hpp"

namespace rgpu::worker {
namespace {

Output* capturing;

bool make_file_of(int descriptor) {
  const Fd file(memfd_create("rgpu-output", MFD_CLOEXEC));
  return file && fcntl(file.get(), F_SETFL, O_APPEND) == 0 && dup2(file.get(), descriptor) >= 0;
}

}  // namespace

void Output::capture() {
  const std::lock_guard lock(mutex_);
  if (captured_ || !link_.has_process()) return;
  if (!make_file_of(STDOUT_FILENO) || !make_file_of(STDERR_FILENO)) return;
  captured_ = true;
  capturing = this;
#ifdef __SANITIZE_ADDRESS__
  // Its warnings are about the worker.
  __sanitizer_set_report_fd(reinterpret_cast<void*>(static_cast<std::intptr_t>(log::descriptor())));
#endif
  std::atexit(send_last_words);
  struct sigaction once {};
  once.sa_flags = SA_RESETHAND;
  once.sa_handler = [](int signal) {
    send_last_words();
    std::raise(signal);
  };
  sigaction(SIGABRT, &once, nullptr);
}

// A library that gives up says why, and calls abort or exit. The log gets the words first, since
// the link may be in any state.
void Output::send_last_words() {
  alarm(2);
  std::array<char, 4096> piece{};
  const bool has_words = lseek(STDERR_FILENO, 0, SEEK_END) > capturing->errors_.sent;
  ssize_t count = 0;
  for (off_t at = capturing->errors_.sent;
       (count = pread(STDERR_FILENO, piece.data(), piece.size(), at)) > 0 &&
       write(log::descriptor(), piece.data(), count) > 0;) {
    at += count;
  }
  try {
    capturing->send(Audience::kNobody);
    // The client stops reading when it finds either channel closed.
    if (has_words) usleep(500'000);
  } catch (const std::exception&) {
    // The client has gone.
  }
}

void Output::send(Audience audience) {
  if (!captured_) return;
  std::fflush(stdout);
  send(output_, audience);
  send(errors_, audience);
}

void Output::send_errors(Audience audience) {
  if (captured_) send(errors_, audience);
}

void Output::send(Stream& stream, Audience audience) {
  const off_t end = lseek(stream.descriptor, 0, SEEK_END);
  if (end <= stream.sent) return;
  const std::lock_guard lock(mutex_);
  std::array<std::byte, 16 << 10>
      piece{};  // not from the heap, since abort may have come from there
  for (ssize_t count = 0; stream.sent < end && (count = pread(stream.descriptor, piece.data(),
                                                              piece.size(), stream.sent)) > 0;
       stream.sent += count) {
    link_.send({stream.type, bytes_at(piece.data(), count)}, audience);
  }
  fallocate(stream.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, stream.sent);
}

}  // namespace rgpu::worker
