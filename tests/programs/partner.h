/* Two processes that share device memory, and what they need to describe it. */
#pragma once

#include <sys/socket.h>
#include <sys/wait.h>

#include "harness.h"

/* Runs both sides, each with its end of a socket. Call it before cuInit. */
static inline void in_two_processes(void (*parent)(int), void (*child)(int)) {
  int ends[2], status = 0;
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const pid_t pid = fork();
  CHECK(pid >= 0 && close(ends[pid == 0 ? 0 : 1]) == 0);
  start();
  if (pid == 0) {
    child(ends[1]);
    fflush(stdout);
    _exit(0);
  }
  parent(ends[0]);
  CHECK(close(ends[0]) == 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

static inline void tell(int socket, const void* bytes, size_t size) {
  CHECK(write(socket, bytes, size) == (ssize_t)size);
}

static inline void hear(int socket, void* bytes, size_t size) {
  CHECK(recv(socket, bytes, size, MSG_WAITALL) == (ssize_t)size);
}

/* Returns when the other side has called it too. */
static inline void meet(int socket) {
  char byte = 0;
  tell(socket, &byte, 1);
  hear(socket, &byte, 1);
}

/* Sends a descriptor and closes it, or for -1 receives one. */
static inline int pass_descriptor(int socket, int descriptor) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
  char byte = 0;
  struct iovec piece = {&byte, 1};
  struct msghdr message = {
      .msg_iov = &piece, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr* header = (struct cmsghdr*)control;
  *header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  CHECK(descriptor < 0 ? recvmsg(socket, &message, 0) == 1
                       : sendmsg(socket, &message, 0) == 1 && close(descriptor) == 0);
  memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return descriptor;
}
