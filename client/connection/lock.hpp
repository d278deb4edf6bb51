// The one lock over a process's client state. Clang checks its use (.ci/lint): what is marked
// RGPU_GUARDED or RGPU_LOCKED cannot be reached without it, or inside the scope of an Unlocked.
// It cannot see a pointer that is kept across such a scope, so look an object up again after one.
#pragma once

#include <mutex>

#ifdef __clang__
#define RGPU_ANALYSED(attribute) __attribute__((attribute))
#else
#define RGPU_ANALYSED(attribute)
#endif

// For data, and for a function that needs the lock held. One that also takes the Lock may release
// it while it waits.
#define RGPU_GUARDED RGPU_ANALYSED(guarded_by(::rgpu::client::client_lock))
#define RGPU_LOCKED RGPU_ANALYSED(requires_capability(::rgpu::client::client_lock))

// For a method of an object that holds the lock for as long as it exists.
#define RGPU_PROVES_LOCKED                                      \
  RGPU_ANALYSED(assert_capability(::rgpu::client::client_lock)) \
  RGPU_ANALYSED(locks_excluded(::rgpu::client::unlocked_scope))

// For a function that the analysis cannot follow, such as one that is given a Call and returns
// straight from the scope of an Unlocked.
#define RGPU_UNCHECKED RGPU_ANALYSED(no_thread_safety_analysis)

namespace rgpu::client {

// The analysis knows Connection::mutex() by the first name, and an Unlocked by the second.
struct RGPU_ANALYSED(capability("mutex")) ClientLock {};
inline ClientLock client_lock;
inline ClientLock unlocked_scope;

class RGPU_ANALYSED(scoped_lockable) Lock : public std::unique_lock<std::mutex> {
 public:
  explicit Lock(std::mutex& mutex) RGPU_ANALYSED(acquire_capability(client_lock))
      : unique_lock(mutex) {}
  ~Lock() RGPU_ANALYSED(release_capability()) = default;
};

// For a lambda or a helper that runs only under the lock, where Clang cannot see that.
inline void assume_locked() RGPU_PROVES_LOCKED {}

// Releases it for a scope.
class RGPU_ANALYSED(scoped_lockable) Unlocked {
 public:
  explicit Unlocked(Lock& lock) RGPU_ANALYSED(release_capability(client_lock))
      RGPU_ANALYSED(acquire_capability(unlocked_scope))
      : lock_(lock) {
    lock_.unlock();
  }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() RGPU_ANALYSED(release_capability()) { lock_.lock(); }

 private:
  Lock& lock_;
};

}  // namespace rgpu::client
