// On x86-64 and AArch64, integers and reals fill separate registers, each further integer takes
// eight bytes of stack, and the caller clears that. So one signature can call every function that
// has no struct by value and at most eight reals, which the generator checks.

#include "proto/api/libraries/interface.hpp"

namespace rgpu::lib {
namespace {

using Integers = std::array<std::uint64_t, kMaxParameters>;
using Reals = std::array<double, 8>;

template <std::size_t... kI, std::size_t... kR>
std::uint64_t call(void* address, const Integers& integers, const Reals& reals,
                   std::index_sequence<kI...>, std::index_sequence<kR...>) {
  using Callee =
      std::uint64_t (*)(std::tuple_element_t<kI, Integers>..., std::tuple_element_t<kR, Reals>...);
  return reinterpret_cast<Callee>(address)(integers[kI]..., reals[kR]...);
}

}  // namespace

std::uint64_t invoke(const Function& function, void* address, const std::uint64_t* words) {
  Integers integers{};
  Reals reals{};
  std::size_t integer_count = 0;
  std::size_t real_count = 0;
  for (const Parameter& parameter : function.parameters()) {
    if (parameter.role == Role::kReal) {
      reals[real_count++] = std::bit_cast<double>(*words++);  // a float is in the low half
    } else {
      integers[integer_count++] = *words++;
    }
  }
  const std::uint64_t result =
      call(address, integers, reals, std::make_index_sequence<kMaxParameters>(),
           std::make_index_sequence<std::tuple_size_v<Reals>>());
  if (function.result == Result::kNone) return 0;
  return function.result == Result::kStatus ? static_cast<std::uint32_t>(result) : result;
}

}  // namespace rgpu::lib
