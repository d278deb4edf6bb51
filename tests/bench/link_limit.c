/* The floor under any proxy: raw loopback TCP, and memcpy.
 *
 * Two processes, one TCP_NODELAY connection on 127.0.0.1. Every TCP figure is "send a request,
 * receive a reply", like a blocking call. Output and batching are as in proxy_cost.c. The
 * busy-polling figure needs two idle cores.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { KiB = 1024, MiB = 1024 * KiB, MAX_BYTES = 64 * MiB, REPEATS = 5 };
static const double BATCH_SECONDS = 0.03;

/* One batch: count exchanges, each `pieces` sends of `request` bytes, then a reply. */
struct plan {
  long request, pieces, reply, spin, count;
};

static int peer;
static cpu_set_t allowed_cpus;
static char *source, *destination;

#define REQUIRE(condition) require(condition, #condition)
static void require(int holds, const char* condition) {
  if (holds) return;
  perror(condition);
  exit(1);
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void send_all(const void* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t n = send(peer, (const char*)bytes + done, size - done, MSG_NOSIGNAL);
    REQUIRE(n > 0);
    done += n;
  }
}

static void receive_all(void* bytes, size_t size, long spin) {
  for (size_t done = 0; done < size;) {
    ssize_t n = recv(peer, (char*)bytes + done, size - done, spin ? MSG_DONTWAIT : 0);
    if (n < 0 && errno == EAGAIN) continue;
    REQUIRE(n > 0);
    done += n;
  }
}

/* Two spinners on one core measure the scheduler, so give each its own. */
static void place(long spin, int cpu) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof one, spin ? &one : &allowed_cpus); /* best effort */
}

static void serve(void) {
  for (;;) {
    struct plan p;
    receive_all(&p, sizeof p, 0);
    if (p.count == 0) return;
    place(p.spin, 1);
    send_all(source, 1); /* ready */
    for (long i = 0; i < p.count; i++) {
      receive_all(destination, p.request * p.pieces, p.spin);
      send_all(source, p.reply);
    }
  }
}

static double tcp_batch(struct plan p) {
  place(p.spin, 0);
  send_all(&p, sizeof p);
  receive_all(destination, 1, 0);
  double start = now();
  for (long i = 0; i < p.count; i++) {
    for (long k = 0; k < p.pieces; k++) send_all(source, p.request);
    receive_all(destination, p.reply, p.spin);
  }
  return now() - start;
}

static double memcpy_batch(struct plan p) {
  void* (*volatile copy)(void*, const void*, size_t) = memcpy; /* not optimised away */
  double start = now();
  for (long i = 0; i < p.count; i++) copy(destination, source, p.request);
  return now() - start;
}

static int compare_doubles(const void* a, const void* b) {
  double x = *(const double*)a, y = *(const double*)b;
  return (x > y) - (x < y);
}

static double seconds_each(double (*batch)(struct plan), struct plan p) {
  double samples[REPEATS];
  p.count = 1;
  batch(p); /* warm up */
  while (batch(p) < BATCH_SECONDS) p.count *= 2;
  for (int r = 0; r < REPEATS; r++) samples[r] = batch(p) / (double)p.count;
  qsort(samples, REPEATS, sizeof *samples, compare_doubles);
  return samples[REPEATS / 2];
}

static double tcp(long request, long pieces, long reply, long spin) {
  return seconds_each(tcp_batch, (struct plan){request, pieces, reply, spin, 0});
}

static void report(const char* name, const char* suffix, double value, const char* unit) {
  printf("%s%s %.6g %s\n", name, suffix, value, unit);
}

static void measure(void) {
  static const struct {
    const char* name;
    long bytes;
  } sizes[] = {{"4KiB", 4 * KiB}, {"1MiB", MiB}, {"64MiB", MAX_BYTES}};

  report("tcp_rtt_blocking", "", tcp(64, 1, 64, 0) * 1e6, "us");
  report("tcp_rtt_busy_poll", "", tcp(64, 1, 64, 1) * 1e6, "us");
  /* 10,000 launch-sized messages: one send() each, then all in one send(). */
  report("tcp_burst_unbatched", "", tcp(64, 10000, 64, 0) / 10000 * 1e6, "us");
  report("tcp_burst_batched", "", tcp(64 * 10000, 1, 64, 0) / 10000 * 1e6, "us");
  /* The bytes of proxy_cost's inference step in one exchange. */
  report("tcp_infer_step", "", tcp(600000 + 100 * 64, 1, 4000, 0) * 1e6, "us");
  for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
    long n = sizes[s].bytes;
    report("tcp_", sizes[s].name, (double)n / tcp(n, 1, 64, 0) / 1e9, "GB/s");
    report("memcpy_", sizes[s].name,
           (double)n / seconds_each(memcpy_batch, (struct plan){.request = n}) / 1e9, "GB/s");
  }
  send_all(&(struct plan){0}, sizeof(struct plan));
}

int main(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1, status = 0;
  REQUIRE(bind(listener, (struct sockaddr*)&address, length) == 0 && listen(listener, 1) == 0);
  REQUIRE(getsockname(listener, (struct sockaddr*)&address, &length) == 0);

  REQUIRE(sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus) == 0);
  pid_t child = fork();
  REQUIRE(child >= 0);
  alarm(60);
  if (child == 0) {
    REQUIRE((peer = accept(listener, NULL, NULL)) >= 0);
  } else {
    peer = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(peer, (struct sockaddr*)&address, length) == 0);
  }
  REQUIRE(setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
  REQUIRE((source = malloc(MAX_BYTES)) && (destination = malloc(MAX_BYTES)));
  memset(source, 1, MAX_BYTES);
  memset(destination, 2, MAX_BYTES);

  if (child == 0) {
    serve();
  } else {
    measure();
    REQUIRE(waitpid(child, &status, 0) == child);
  }
  return status != 0;
}
