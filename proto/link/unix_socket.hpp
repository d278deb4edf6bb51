// Unix stream sockets, and descriptors that travel on them. Failures throw LinkError.
#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

#include "proto/base/fd.hpp"

namespace rgpu::unix_socket {

// A path may be of any length. "@NAME" is an abstract socket.
Fd connect_to(const std::string& path);
Fd listen_at(const std::string& path, int backlog = SOMAXCONN);

// Fails where connect_to would wait, and so does each later use of the socket.
Fd connect_at_once(const std::string& path);

std::pair<Fd, Fd> pair();

// Who made the other end. Its uid is -1 if that is not known.
ucred peer_of(int socket);

// They travel with one byte. At most eight.
void send_descriptors(const Fd& socket, const std::vector<int>& descriptors);
std::vector<Fd> receive_descriptors(const Fd& socket);

}  // namespace rgpu::unix_socket
