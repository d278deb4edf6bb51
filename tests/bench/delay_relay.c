/* A loopback TCP relay that delays every byte by a fixed time each way.
 *
 *   delay_relay LISTEN_PORT TARGET_PORT ONE_WAY_MS     (LISTEN_PORT 0 picks a free one)
 *
 * It reads eagerly (up to MAX_QUEUED per direction), so it adds latency but no window of its own. A
 * figure's growth per unit of added round-trip time is its number of blocking round trips. The TCP
 * handshake itself is not delayed. Prints "listening on HOST:PORT", and on stderr the bytes that
 * each connection carried; exits after 15 minutes.
 */
#define _DEFAULT_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { READ_SIZE = 256 << 10, MAX_QUEUED = 256 << 20 };

struct chunk {
  struct chunk* next;
  long long due_ns;
  size_t size;
  char bytes[];
}; /* size 0: end */
struct lane {
  int from, to;
  size_t queued, total;
  struct chunk *head, **tail;
  pthread_mutex_t lock;
  pthread_cond_t changed;
};

static long long delay_ns;
static int target_port;

static long long now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void* reader(void* arg) {
  struct lane* l = arg;
  char bytes[READ_SIZE];
  for (ssize_t n = 1; n > 0;) {
    if ((n = recv(l->from, bytes, sizeof bytes, 0)) < 0) n = 0;
    struct chunk* c = malloc(sizeof *c + n);
    if (!c) abort();
    *c = (struct chunk){NULL, now_ns() + delay_ns, n};
    memcpy(c->bytes, bytes, n);
    pthread_mutex_lock(&l->lock);
    while (l->queued > MAX_QUEUED) pthread_cond_wait(&l->changed, &l->lock);
    *l->tail = c;
    l->tail = &c->next;
    l->queued += n;
    l->total += n;
    pthread_cond_broadcast(&l->changed);
    pthread_mutex_unlock(&l->lock);
  }
  return NULL;
}

static void* writer(void* arg) {
  struct lane* l = arg;
  for (size_t size = 1; size > 0;) {
    pthread_mutex_lock(&l->lock);
    while (!l->head) pthread_cond_wait(&l->changed, &l->lock);
    struct chunk* c = l->head;
    if (!(l->head = c->next)) l->tail = &l->head;
    l->queued -= size = c->size;
    pthread_cond_broadcast(&l->changed);
    pthread_mutex_unlock(&l->lock);
    struct timespec due = {c->due_ns / 1000000000, c->due_ns % 1000000000};
    if (c->due_ns > now_ns()) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    for (size_t done = 0; done < size;) {
      ssize_t n = send(l->to, c->bytes + done, size - done, MSG_NOSIGNAL);
      if (n <= 0) break;
      done += n;
    }
    free(c);
  }
  shutdown(l->to, SHUT_WR);
  return NULL;
}

static void* relay(void* arg) {
  int fds[2] = {(int)(long)arg, socket(AF_INET, SOCK_STREAM, 0)}, on = 1;
  struct sockaddr_in target = loopback(target_port);
  if (connect(fds[1], (struct sockaddr*)&target, sizeof target) == 0) {
    struct lane lanes[2];
    pthread_t threads[4];
    for (int i = 0; i < 2; i++) setsockopt(fds[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    for (int i = 0; i < 2; i++) {
      lanes[i] = (struct lane){fds[i],
                               fds[!i],
                               0,
                               0,
                               NULL,
                               &lanes[i].head,
                               PTHREAD_MUTEX_INITIALIZER,
                               PTHREAD_COND_INITIALIZER};
      pthread_create(&threads[2 * i], NULL, reader, &lanes[i]);
      pthread_create(&threads[2 * i + 1], NULL, writer, &lanes[i]);
    }
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    fprintf(stderr, "to_server %zu to_client %zu\n", lanes[0].total, lanes[1].total);
  }
  close(fds[0]);
  close(fds[1]);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 4)
    return fprintf(stderr, "usage: %s LISTEN_PORT TARGET_PORT ONE_WAY_MS\n", argv[0]), 2;
  struct sockaddr_in address = loopback(atoi(argv[1]));
  target_port = atoi(argv[2]);
  delay_ns = (long long)(atof(argv[3]) * 1e6);
  int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener, (struct sockaddr*)&address, sizeof address) || listen(listener, 16))
    return perror("listen"), 1;
  socklen_t length = sizeof address;
  getsockname(listener, (struct sockaddr*)&address, &length);
  printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
  fflush(stdout);
  prctl(PR_SET_TIMERSLACK, 1000);
  alarm(15 * 60);
  for (long fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, relay, (void*)fd) == 0) pthread_detach(thread);
  }
  return perror("accept"), 1;
}
