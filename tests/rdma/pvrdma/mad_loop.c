/* Replaces QEMU's rdmacm-mux, for one guest: accepts every GID, and hands each of the
 * connection manager's datagrams back to the guest that sent it.
 *
 *   mad_loop SOCKET
 */

#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { RESPONSE = 1, OPERATION_MAD = 2 };

struct message {
  uint32_t type, operation;
  uint8_t gid[16];
  uint32_t error;
  uint8_t rest[332];
};
_Static_assert(sizeof(struct message) == 360, "QEMU's message size");

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (bind(listener, (struct sockaddr*)&address, sizeof address) != 0 || listen(listener, 1) != 0) {
    perror("mad_loop");
    return 1;
  }
  const int qemu = accept(listener, NULL, NULL);
  struct message request;
  while (recv(qemu, &request, sizeof request, MSG_WAITALL) == sizeof request) {
    const struct message accepted = {.type = RESPONSE, .operation = request.operation};
    send(qemu, &accepted, sizeof accepted, MSG_NOSIGNAL);
    if (request.operation == OPERATION_MAD) send(qemu, &request, sizeof request, MSG_NOSIGNAL);
  }
  return 0;
}
