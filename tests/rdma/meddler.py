"""meddler.py PORT client|worker: a relay on loopback that changes one end's queue pair number."""

import contextlib
import socket
import struct
import sys
import threading

VERBS, PREAMBLE, HEADER = 5, 48, 32
WITH_BUILD_ID, BUILD_ID = 2, 32
OFFER, FIRST_QUEUE_PAIR = 88, 24


def copy(source, destination, meddles):
    with contextlib.suppress(OSError):
        while meddles and len(header := source.recv(HEADER, socket.MSG_WAITALL)) == HEADER:
            [size] = struct.unpack_from("<I", header, 4)
            body = bytearray(source.recv(size, socket.MSG_WAITALL))
            if size >= OFFER:
                body[FIRST_QUEUE_PAIR] ^= 1
                meddles = False
            destination.sendall(header + body)
        while data := source.recv(1 << 16):
            destination.sendall(data)
        destination.shutdown(socket.SHUT_WR)


def main(port, victim):
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"127.0.0.1:{listener.getsockname()[1]}", flush=True)
    while True:
        near = listener.accept()[0]
        far = socket.create_connection(("127.0.0.1", int(port)))
        far.sendall(preamble := near.recv(PREAMBLE, socket.MSG_WAITALL))
        if preamble[4] == WITH_BUILD_ID:
            far.sendall(near.recv(BUILD_ID, socket.MSG_WAITALL))
        for end, ends in (("client", (near, far)), ("worker", (far, near))):
            meddles = preamble[6] == VERBS and end == victim
            threading.Thread(target=copy, args=[*ends, meddles]).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
