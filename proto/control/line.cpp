#include "proto/control/line.hpp"

#include <sys/socket.h>

#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"

namespace rgpu::control {
namespace {

Trouble trouble_in(const std::exception& error) {
  const auto kind = dynamic_cast<const Goodbye*>(&error) != nullptr          ? Trouble::kRefused
                    : dynamic_cast<const tls::OtherPool*>(&error) != nullptr ? Trouble::kOtherPool
                    : dynamic_cast<const tls::Failure*>(&error) != nullptr   ? Trouble::kNotRgpud
                    : dynamic_cast<const LinkError*>(&error) != nullptr      ? Trouble::kUnreachable
                                                                             : Trouble::kNotRgpud;
  return {kind, error.what()};
}

}  // namespace

std::string Trouble::sentence(const std::string& server) const {
  if (kind == kRefused) return text(server, ": ", cause);
  if (kind == kOtherPool)
    return text("the token is not for ", server, ": ", cause, ". Check the token and the address");
  if (kind == kNotRgpud)
    return text("what listens at ", server, " is not rgpud (", cause,
                "). Check the address and the port");
  return text("cannot reach a server at ", server, ": ", cause,
              ". Check that rgpud is listening there, or use --local");
}

BuildId build_of_server(const Response& response) {
  return BuildId::from(response.server_wire(),
                       response.has_lease()   ? response.lease().server_release()
                       : response.has_offer() ? response.offer().server().release()
                                              : response.status().release());
}

std::string wire_mismatch(const Response& response) {
  return wire_mismatch(kThisBuild, build_of_server(response));
}

void Line::ask(Request request) {
  request_ = std::move(request);
  if (!connection_) close();
  patience_.after(kAnswerLimit, [this] { fail({Trouble::kUnreachable, kNoAnswer}); });
  try {
    connection_ ? send_request() : connect();
  } catch (const std::runtime_error& error) {
    patience_.after({}, [this, trouble = trouble_in(error)] { fail(trouble); });
  }
}

Response Line::call(const Request& request) {
  std::optional<Response> answer;
  std::string failure;
  on_response = [&](const Response& response) {
    answer = response;
    loop_.stop();
  };
  on_trouble = [&](const Trouble& trouble) {
    failure = trouble.sentence(address_.str());
    loop_.stop();
  };
  ask(request);
  loop_.run();
  on_response = nullptr;
  on_trouble = nullptr;
  if (!failure.empty() || !answer) throw std::runtime_error(failure);
  return *answer;
}

void Line::connect() {
  connecting_ = address_.path.empty() ? tcp::Dial(address_).take_unfinished()
                                      : unix_socket::connect_to(address_.path);
  watch_.emplace(loop_, connecting_.get());
  watch_->when_writable([this] {
    try {
      greet();
    } catch (const std::runtime_error& error) {
      fail(trouble_in(error));
    }
  });
}

void Line::greet() {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(connecting_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) tcp::throw_link_error(error);
  watch_.reset();
  if (is_patient_) patience_.cancel();
  tcp::tune(connecting_.get());
  tcp::limit_unacknowledged_time(connecting_.get());
  connection_ = std::make_shared<Connection>(loop_, std::move(connecting_), kMaxBody);
  connection_->on_failure = [this](const std::exception& failure) { fail(trouble_in(failure)); };
  connection_->on_notice = [](Bytes message) {
    Notice notice;
    if (notice.ParseFromArray(message.data(), static_cast<int>(message.size())))
      say(shown(notice.warning()));
  };
  connection_->write(bytes_of(
      Preamble{.greeting = {.purpose = token_ ? Purpose::kSecureControl : Purpose::kControl}}));
  if (token_) {
    connection_->secure(tls::Role::kPoolClient, token_->pool);
    request_.set_token(token_->str());
  }
  connection_->read_messages(Connection::Pace::kAny, [this](Bytes message) {
    Response response;
    if (!response.ParseFromArray(message.data(), static_cast<int>(message.size())))
      throw ProtocolError("its answer is damaged");
    if (response.has_lease() && response.lease().key().size() != sizeof(Key))
      throw ProtocolError("its answer is not a lease");
    patience_.cancel();
    if (const auto handler = on_response) handler(response);
  });
  send_request();
}

void Line::send_request() {
  connection_->send(FrameType::kControl, bytes_in(request_.SerializeAsString()));
}

void Line::tell(const Notice& notice) {
  if (connection_) connection_->send(FrameType::kNotice, bytes_in(notice.SerializeAsString()));
}

void Line::close() {
  patience_.cancel();
  watch_.reset();
  connecting_ = Fd();
  if (connection_) std::exchange(connection_, nullptr)->close();
}

void Line::fail(const Trouble& trouble) {
  close();
  if (const auto handler = on_trouble) handler(trouble);
}

}  // namespace rgpu::control
