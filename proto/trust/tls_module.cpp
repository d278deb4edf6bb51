#include "proto/trust/tls_module.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <array>
#include <cstring>
#include <memory>
#include <utility>

namespace rgpu::tls {

constexpr std::size_t kKeyBytes = 32;
using RawKey = std::array<std::uint8_t, kKeyBytes>;

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};
template <class T, auto release>
using Owned = std::unique_ptr<T, Releaser<release>>;

struct Engine {
  Wires wires{};
  RawKey key{};
  Owned<SSL, SSL_free> ssl{};
  bool met_other_pool = false;
  std::uint64_t records = 0;  // written with the present key
};

namespace {

// RFC 8446, 5.5: one AES-GCM key is good for 2^24.5 records.
constexpr std::uint64_t kRecordsPerKey = 1 << 18;

Engine& engine_of(SSL* ssl) { return *static_cast<Engine*>(SSL_get_app_data(ssl)); }
Wires& wires_of(BIO* bio) { return static_cast<Engine*>(BIO_get_data(bio))->wires; }

BIO_METHOD* make_wire_method() {
  BIO_METHOD* method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "rgpu");
  if (method == nullptr) return nullptr;
  BIO_meth_set_read_ex(method, [](BIO* bio, char* bytes, std::size_t most, std::size_t* count) {
    BIO_clear_retry_flags(bio);
    *count = wires_of(bio).take(wires_of(bio).owner, bytes, most);
    if (*count == 0) BIO_set_retry_read(bio);
    return static_cast<int>(*count != 0);
  });
  BIO_meth_set_write_ex(
      method, [](BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
        *count = size;
        return static_cast<int>(wires_of(bio).put(wires_of(bio).owner, bytes, size));
      });
  BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) -> long {
    return static_cast<long>(command == BIO_CTRL_FLUSH);
  });
  return method;
}

// The handshake proves that the server has the certificate's key. Nothing else in it counts. A
// link's server has no business showing one.
int check_certificate(X509_STORE_CTX* store, void*) {
  auto* ssl =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
  const EVP_PKEY* key = X509_get0_pubkey(X509_STORE_CTX_get0_cert(store));
  RawKey raw{};
  std::size_t size = raw.size();
  if (key != nullptr && EVP_PKEY_get_id(key) == EVP_PKEY_ED25519 &&
      EVP_PKEY_get_raw_public_key(key, raw.data(), &size) == 1 && raw == engine_of(ssl).key) {
    return 1;
  }
  engine_of(ssl).met_other_pool = true;
  X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_UNTRUSTED);
  return 0;
}

// The machine's openssl.cnf is not read, and the program's exit does not pull OpenSSL from under
// threads that still use it.
bool start() {
  return OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, nullptr) == 1;
}

SSL_CTX* make_context() {
  Owned<SSL_CTX, SSL_CTX_free> context(start() ? SSL_CTX_new(TLS_method()) : nullptr);
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context.get(),
                               "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") != 1 ||
      SSL_CTX_set1_groups_list(context.get(), "X25519") != 1) {
    return nullptr;
  }
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_cert_verify_callback(context.get(), check_certificate, nullptr);
  return context.release();
}

using PrivateKey = Owned<EVP_PKEY, EVP_PKEY_free>;

PrivateKey private_key_of(const std::uint8_t* raw) {
  return PrivateKey(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, raw, kKeyBytes));
}

Owned<X509, X509_free> make_certificate(EVP_PKEY* key) {
  Owned<X509, X509_free> made(X509_new());
  if (!made || key == nullptr) return nullptr;
  X509_NAME* name = X509_get_subject_name(made.get());
  const auto* words = reinterpret_cast<const unsigned char*>("rgpu pool");
  const bool is_whole =
      X509_set_version(made.get(), X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set(X509_get_serialNumber(made.get()), 1) == 1 &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, words, -1, -1, 0) == 1 &&
      X509_set_issuer_name(made.get(), name) == 1 &&
      ASN1_TIME_set(X509_getm_notBefore(made.get()), 0) != nullptr &&
      ASN1_TIME_set_string(X509_getm_notAfter(made.get()), "99991231235959Z") == 1 &&
      X509_set_pubkey(made.get(), key) == 1 && X509_sign(made.get(), key, nullptr) > 0;
  return is_whole ? std::move(made) : nullptr;
}

// Only rgpud's one thread comes here, and nearly always with the key that it had before.
bool show_identity(Engine& engine) {
  static RawKey last{};
  static EVP_PKEY* key = nullptr;
  static X509* certificate = nullptr;
  if (certificate == nullptr || last != engine.key) {
    EVP_PKEY_free(std::exchange(key, private_key_of(engine.key.data()).release()));
    X509_free(std::exchange(certificate, make_certificate(key).release()));
    last = engine.key;
  }
  return certificate != nullptr && SSL_use_certificate(engine.ssl.get(), certificate) == 1 &&
         SSL_use_PrivateKey(engine.ssl.get(), key) == 1;
}

unsigned give_shared_key(SSL* ssl, const char*, unsigned char* key, unsigned most) {
  if (most < kKeyBytes) return 0;
  std::memcpy(key, engine_of(ssl).key.data(), kKeyBytes);
  return kKeyBytes;
}

unsigned offer_shared_key(SSL* ssl, const char*, char* name, unsigned room, unsigned char* key,
                          unsigned most) {
  std::snprintf(name, room, "rgpu");
  return give_shared_key(ssl, name, key, most);
}

Engine* open(Role role, const std::uint8_t* key, Wires wires) {
  static SSL_CTX* const context = make_context();
  static BIO_METHOD* const method = make_wire_method();
  std::unique_ptr<Engine> engine(new (std::nothrow) Engine{wires});
  if (context == nullptr || method == nullptr || !engine) return nullptr;
  std::memcpy(engine->key.data(), key, kKeyBytes);
  engine->ssl.reset(SSL_new(context));
  SSL* ssl = engine->ssl.get();
  BIO* bio = ssl != nullptr ? BIO_new(method) : nullptr;
  if (bio == nullptr) return nullptr;
  BIO_set_data(bio, engine.get());
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl, bio, bio);
  SSL_set_app_data(ssl, engine.get());

  if (role == Role::kPoolClient || role == Role::kLinkClient) {
    SSL_set_connect_state(ssl);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, nullptr);
  } else {
    SSL_set_accept_state(ssl);
  }
  if (role == Role::kLinkClient) SSL_set_psk_client_callback(ssl, offer_shared_key);
  if (role == Role::kLinkServer) SSL_set_psk_server_callback(ssl, give_shared_key);
  if (role == Role::kPoolServer) SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
  return role != Role::kPoolServer || show_identity(*engine) ? engine.release() : nullptr;
}

void close(Engine* engine) { delete engine; }

Step step_after(Engine* engine, int result) {
  if (result == 1) return Step::kDone;
  if (engine->met_other_pool) return Step::kOtherPool;
  const int error = SSL_get_error(engine->ssl.get(), result);
  return error == SSL_ERROR_WANT_READ     ? Step::kNeedsInput
         : error == SSL_ERROR_ZERO_RETURN ? Step::kClosed
                                          : Step::kFailed;
}

Step shake_hands(Engine* engine) { return step_after(engine, SSL_do_handshake(engine->ssl.get())); }

Step read(Engine* engine, void* bytes, std::size_t most, std::size_t* count) {
  return step_after(engine, SSL_read_ex(engine->ssl.get(), bytes, most, count));
}

Step write(Engine* engine, const void* bytes, std::size_t size) {
  engine->records += size / SSL3_RT_MAX_PLAIN_LENGTH + 1;
  if (engine->records > kRecordsPerKey) {
    if (SSL_key_update(engine->ssl.get(), SSL_KEY_UPDATE_NOT_REQUESTED) != 1) return Step::kFailed;
    engine->records = 0;
  }
  std::size_t count = 0;
  return step_after(engine, SSL_write_ex(engine->ssl.get(), bytes, size, &count));
}

bool public_key(const std::uint8_t* private_key, std::uint8_t* out) {
  const PrivateKey key = start() ? private_key_of(private_key) : nullptr;
  std::size_t size = kKeyBytes;
  return key && EVP_PKEY_get_raw_public_key(key.get(), out, &size) == 1;
}

// An error left in the thread's queue would be taken for the next call's.
const char* last_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason is known";
}

}  // namespace

extern "C" const Module rgpu_tls_1{open, close, shake_hands, read, write, public_key, last_error};

}  // namespace rgpu::tls
