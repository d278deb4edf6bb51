/* What code that was compiled for a newer C library needs in order to run on glibc 2.17. The linker
 * sends each call of NAME to __wrap_NAME, which uses the library's own function where it has one.
 * cmake/Portable.cmake takes the names from this file. */

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FALLBACK(result, name, parameters)                                      \
  __attribute__((weak, visibility("default"))) result __real_##name parameters; \
  result __wrap_##name parameters

/* The C++ library then always counts references atomically. */
char __libc_single_threaded = 0;

FALLBACK(ssize_t, getrandom, (void* bytes, size_t size, unsigned flags)) {
  if (__real_getrandom != NULL) return __real_getrandom(bytes, size, flags);
  return syscall(SYS_getrandom, bytes, size, flags);
}

FALLBACK(int, memfd_create, (const char* name, unsigned flags)) {
  if (__real_memfd_create != NULL) return __real_memfd_create(name, flags);
  return (int)syscall(SYS_memfd_create, name, flags);
}

FALLBACK(int, getentropy, (void* bytes, size_t size)) {
  if (__real_getentropy != NULL) return __real_getentropy(bytes, size);
  return syscall(SYS_getrandom, bytes, size, 0) == (long)size ? 0 : -1;
}

FALLBACK(int, pthread_setattr_default_np, (const pthread_attr_t* attributes)) {
  return __real_pthread_setattr_default_np != NULL ? __real_pthread_setattr_default_np(attributes)
                                                   : ENOSYS;
}

static long long nanoseconds(struct timespec time) {
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* The older call goes by the wall clock. It waits a second at most, and then wakes as if for no
 * reason, which callers must allow for. So a clock that is set forward ends no wait early. */
FALLBACK(int, pthread_cond_clockwait,
         (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock,
          const struct timespec* until)) {
  if (__real_pthread_cond_clockwait != NULL) {
    return __real_pthread_cond_clockwait(condition, mutex, clock, until);
  }
  struct timespec now;
  clock_gettime(clock, &now);
  const long long left =
      until->tv_sec > now.tv_sec + 1 ? 1000000000LL : nanoseconds(*until) - nanoseconds(now);
  if (left <= 0) return ETIMEDOUT;
  clock_gettime(CLOCK_REALTIME, &now);
  const long long end = nanoseconds(now) + left;
  const struct timespec wall = {end / 1000000000LL, end % 1000000000LL};
  const int result = pthread_cond_timedwait(condition, mutex, &wall);
  return result == ETIMEDOUT ? 0 : result;
}

/* struct dl_find_object, of which the unwinder reads only the last member. */
struct FoundObject {
  unsigned long long flags;
  void* start;
  void* end;
  struct link_map* map;
  void* frames;
};

static int find_frames(struct dl_phdr_info* object, size_t size, void* wanted) {
  (void)size;
  struct FoundObject* found = wanted;
  int has_address = 0;
  found->frames = NULL;
  for (const ElfW(Phdr)* segment = object->dlpi_phdr;
       segment != object->dlpi_phdr + object->dlpi_phnum; ++segment) {
    const ElfW(Addr) start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_GNU_EH_FRAME) found->frames = (void*)start;
    if (segment->p_type == PT_LOAD && (ElfW(Addr))found->start - start < segment->p_memsz) {
      has_address = 1;
    }
  }
  return has_address;
}

FALLBACK(int, _dl_find_object, (void* address, struct FoundObject* found)) {
  if (__real__dl_find_object != NULL) return __real__dl_find_object(address, found);
  *found = (struct FoundObject){.start = address, .end = address};
  return dl_iterate_phdr(find_frames, found) != 0 ? 0 : -1;
}

struct Destructor {
  void (*function)(void*);
  void* object;
  struct Destructor* next;
};

static pthread_key_t destructors;

static void run_destructors(void* first) {
  for (struct Destructor *next = first, *done; (done = next) != NULL; free(done)) {
    next->function(next->object);
    next = next->next;
  }
}

static void make_key(void) { pthread_key_create(&destructors, run_destructors); }

FALLBACK(int, __cxa_thread_atexit_impl, (void (*function)(void*), void* object, void* library)) {
  if (__real___cxa_thread_atexit_impl != NULL) {
    return __real___cxa_thread_atexit_impl(function, object, library);
  }
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_key);
  struct Destructor* added = malloc(sizeof *added);
  if (added == NULL) return -1;
  *added = (struct Destructor){function, object, pthread_getspecific(destructors)};
  return pthread_setspecific(destructors, added);
}
