// State that one area of the API keeps beside a session or a worker, made at its first use.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "proto/wire/handle_kind.hpp"

namespace rgpu {

struct Part {
  virtual ~Part() = default;

  // The context was destroyed or reset.
  virtual void forget(HandleId /*context*/) {}
};

class Parts {
 public:
  template <class T>
  T& get() {
    static const char key = 0;
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Part>& part = parts_[&key];
    if (!part) part = std::make_unique<T>();
    return static_cast<T&>(*part);
  }

  void forget(HandleId context) {
    std::vector<Part*> all;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [key, part] : parts_) all.push_back(part.get());
    }
    for (Part* part : all) part->forget(context);
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::unique_ptr<Part>> parts_;
};

}  // namespace rgpu
