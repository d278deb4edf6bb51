// How a process's socket is admitted to a lease that was taken with a token. Such a lease's key is
// only its name, since a preamble is not encrypted; its secret travels only inside TLS.
//
// rgpud answers the preamble with a SetUp frame that holds a Challenge. The client sends its proof
// in another, and goes on as it would without a token. Frames are then numbered from 1 again.
#pragma once

#include "proto/trust/secrets.hpp"

namespace rgpu {

struct Challenge {
  Key nonce{};
  Digest proof{};  // the server's
};
static_assert(sizeof(Challenge) == 48);

// Both ends work these out. They hold for one socket: each end has put a random key into them.
struct Admission {
  Admission(const Secret& secret, const Preamble& preamble, const Key& nonce)
      : servers_proof(derive(secret, "server's proof", {bytes_of(preamble), bytes_of(nonce)})),
        clients_proof(derive(secret, "client's proof", {bytes_of(preamble), bytes_of(nonce)})),
        tls_key(derive(secret, "TLS key", {bytes_of(preamble), bytes_of(nonce)})) {}

  Digest servers_proof;
  Digest clients_proof;
  Secret tls_key;  // a verbs link, which has no TLS, authenticates its set-up with it
};

// The name of a lasting connection. It may be shown, since the key cannot be had from it.
inline Key mark_of(const Key& lease, const Key& key) {
  return Reader(bytes_of(derive({}, "mark", {bytes_of(lease), bytes_of(key)}))).get<Key>();
}

}  // namespace rgpu
