#include "server/daemon/http.hpp"

#include <sys/socket.h>

#include "proto/base/text.hpp"

namespace rgpu::daemon {
namespace {

constexpr std::size_t kMaxExchanges = 64;
constexpr std::size_t kMaxHttpRequest = 8 << 10;
constexpr std::chrono::seconds kTimeLimit{5};

}  // namespace

void Http::serve(Fd socket) {
  if (exchanges_.size() >= kMaxExchanges) exchanges_.pop_front();
  const auto exchange = exchanges_.emplace(exchanges_.end(), loop_, std::move(socket));
  exchange->limit.after(kTimeLimit, [this, exchange] { exchanges_.erase(exchange); });
  read(exchange);
}

void Http::read(Place exchange) {
  std::array<char, 2048> piece{};
  const ssize_t count = recv(exchange->socket.get(), piece.data(), piece.size(), 0);
  if (count == 0 || (count < 0 && errno != EAGAIN) || exchange->bytes.size() > kMaxHttpRequest) {
    exchanges_.erase(exchange);
    return;
  }
  std::string& request = exchange->bytes.append(piece.data(), std::max<ssize_t>(count, 0));
  if (request.find("\n\r\n") == request.npos && request.find("\n\n") == request.npos) {
    return exchange->watch.when_readable([this, exchange] { read(exchange); });
  }
  exchange->bytes = respond(request);
  write(exchange);
}

void Http::write(Place exchange) {
  std::string& left = exchange->bytes;
  const ssize_t count = send(exchange->socket.get(), left.data(), left.size(), MSG_NOSIGNAL);
  if (count == std::ssize(left) || (count < 0 && errno != EAGAIN)) {
    exchanges_.erase(exchange);
    return;
  }
  left.erase(0, std::max<ssize_t>(count, 0));
  exchange->watch.when_writable([this, exchange] { write(exchange); });
}

std::string Http::respond(std::string_view request) const {
  const auto words = split(request.substr(0, request.find('\n')), ' ');
  const Page page = words.size() != 3 ? Page{"400 Bad Request", "this is not HTTP\n"}
                    : words[0] != "GET" && words[0] != "HEAD"
                        ? Page{"405 Method Not Allowed", "use GET\n"}
                        : find_(words[1].substr(0, words[1].find('?')));
  return text("HTTP/1.1 ", page.status,
              "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n",
              "Allow: GET, HEAD\r\nConnection: close\r\nContent-Length: ", page.body.size(),
              "\r\n\r\n", words[0] == "HEAD" ? "" : page.body);
}

}  // namespace rgpu::daemon
