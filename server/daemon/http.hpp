// As much of HTTP/1.1 as a scraper and a probe need: GET and HEAD, one to a connection.
#pragma once

#include <list>
#include <string>

#include "proto/base/fd.hpp"
#include "proto/control/loop.hpp"

namespace rgpu::daemon {

class Http {
 public:
  struct Page {
    const char* status;  // "200 OK"
    std::string body;
  };

  Http(control::Loop& loop, std::function<Page(std::string_view path)> find)
      : loop_(loop), find_(std::move(find)) {}

  // It has 5 s and 8 KiB. Beyond 64 at once, the oldest is dropped.
  void serve(Fd socket);

 private:
  struct Exchange {
    Exchange(control::Loop& loop, Fd accepted)
        : socket(std::move(accepted)), watch(loop, socket.get()), limit(loop) {}

    Fd socket;
    control::Watch watch;
    control::Timer limit;
    std::string bytes;  // the request, and then what is left of the response
  };
  using Place = std::list<Exchange>::iterator;

  void read(Place exchange);
  void write(Place exchange);
  std::string respond(std::string_view request) const;

  control::Loop& loop_;
  std::function<Page(std::string_view)> find_;
  std::list<Exchange> exchanges_;
};

}  // namespace rgpu::daemon
