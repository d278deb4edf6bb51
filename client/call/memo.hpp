// Answers that the server has given, by the bytes of the question.
#pragma once

#include <string>
#include <unordered_map>

#include "proto/wire/codec.hpp"

namespace rgpu::client {

class Memo {
 public:
  const std::string* find(Bytes question) const {
    const auto found = answers_.find(as_text(question));
    return found == answers_.end() ? nullptr : &found->second;
  }

  // `asked` is the epoch at which the question left: an answer that crossed a change is not kept.
  void keep(Bytes question, Bytes answer, std::uint64_t asked) {
    if (asked != epoch_) return;
    if (answers_.size() >= kMaxAnswers) answers_.clear();
    answers_.emplace(as_text(question), as_text(answer));
  }

  void forget() {
    answers_.clear();
    ++epoch_;
  }

  std::uint64_t epoch() const { return epoch_; }

 private:
  static constexpr std::size_t kMaxAnswers = 1 << 16;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, std::string, Hash, std::equal_to<>> answers_;
  std::uint64_t epoch_ = 0;
};

}  // namespace rgpu::client
