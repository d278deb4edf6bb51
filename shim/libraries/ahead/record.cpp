// Writes a call down, so that Guesses can make it again.

#include "shim/libraries/arguments.hpp"
#include "shim/libraries/sizes.hpp"

namespace rgpu::shim::libraries {

RecordedCall Arguments::record() const {
  using lib::Role;
  constexpr std::size_t kMostWords = std::numeric_limits<decltype(RecordedCall::sizes)>::digits;
  constexpr std::size_t kMostResultBytes = 4096;

  RecordedCall recorded{&function_};
  std::size_t input_at = lib::kNoParameter;
  std::array<std::uint64_t, kMostWords> words;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Role role = parameters_[at].role;
    const Argument& argument = arguments_[at];
    const std::size_t size = values_.blocks[at].size();
    const bool is_block = argument.tag == lib::Tag::kBlock;
    const bool is_plain = is_block && argument.form == lib::kPlain;
    words[at] = values_.words[at];
    if (role == Role::kSize) {
      recorded.sizes |= std::uint64_t{1} << at;
    } else if (role == Role::kValue || words[at] == 0) {
      continue;
    } else if (argument.tag == lib::Tag::kId || role == Role::kNew) {
      words[at] = 1;
    } else if (role == Role::kIn && input_at == lib::kNoParameter &&
               (is_plain || argument.form == lib::kAddresses)) {
      words[input_at = at] = size + 1;
    } else if (role == Role::kOut && size <= kMostResultBytes &&
               (is_plain || lib::holds_objects(argument.form))) {
      words[at] = size + 1;
      if (!is_plain) recorded.filled = at;
    } else {
      return {};
    }
  }

  const Bytes input = input_at != lib::kNoParameter ? values_.blocks[input_at] : Bytes();
  const std::size_t count = parameters_.size() + input.size() / sizeof words[0] + 1;
  if (count > kMostWords) return {};
  words[count - 1] = 0;
  std::ranges::copy(input, reinterpret_cast<std::byte*>(&words[parameters_.size()]));
  for (std::size_t index = 0; input_at == sizes_at_ && index < sizes_in(input); ++index) {
    recorded.sizes |= std::uint64_t{1} << (parameters_.size() + index);
  }
  recorded.words.assign(words.begin(), words.begin() + count);
  return recorded;
}

}  // namespace rgpu::shim::libraries
