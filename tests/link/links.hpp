// Both ends of a real link, in one process. A new link joins the contract with an entry in each
// list.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/link/ends.hpp"

namespace rgpu::testing {

struct Ends {
  ClientEnd client;
  Channels worker;

  // As the worker does. Both throw LinkError if it has no access.
  std::function<void(const RegionSpan&, std::span<std::byte>)> read_span{};
  std::function<void(const RegionSpan&, std::span<std::byte>)> write_span{};
};

struct LinkKind {
  const char* name;
  std::shared_ptr<Ends> (*make)();
};

// Those whose names start with "verbs" need an RDMA device.
std::vector<LinkKind> all_links();
std::vector<LinkKind> links_with_regions();

std::pair<Fd, Fd> connected_tcp_sockets();
std::vector<std::byte> pattern(std::size_t size);

class OnEachLink : public ::testing::TestWithParam<LinkKind> {
 public:
  static std::string name(const ::testing::TestParamInfo<LinkKind>& info) {
    return info.param.name;
  }

 protected:
  std::shared_ptr<Ends> ends_ = GetParam().make();
  Buffer body_;
};

}  // namespace rgpu::testing
