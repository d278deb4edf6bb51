// Secrets and identifiers from the kernel's generator.
#pragma once

#include <sys/random.h>

#include <cerrno>
#include <system_error>

namespace rgpu {

template <class T>
T random_value() {
  T value;
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "getrandom");
  }
  return value;
}

}  // namespace rgpu
