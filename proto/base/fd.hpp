// Ownership of a file descriptor.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <utility>

namespace rgpu {

class Fd {
 public:
  explicit Fd(int number = -1) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd() {
    if (number_ >= 0) close(number_);
  }

  // Takes a descriptor and moves it clear of the small numbers, which a program may have closed
  // and still write to, or may claim with dup2.
  static Fd out_of_the_way(int number) {
    Fd original(number);
    if (!original) return original;
    for (const int lowest : {700, 10}) {
      if (const int moved = fcntl(number, F_DUPFD_CLOEXEC, lowest); moved >= 0) return Fd(moved);
    }
    return original;
  }

  // Another descriptor for the same file.
  Fd duplicate() const { return out_of_the_way(fcntl(number_, F_DUPFD_CLOEXEC, 0)); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

}  // namespace rgpu
