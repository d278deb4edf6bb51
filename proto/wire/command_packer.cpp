#include "proto/wire/command_packer.hpp"

#include <bit>

namespace rgpu {
namespace {

using PackedWord = std::uint32_t;
constexpr std::size_t kWordsInMask = 32;

// The first argument is a launch's function, or the start of a library's question.
std::uint64_t hash_sort(const CommandHeader& header, Bytes arguments) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  std::uint64_t first = 0;
  if (arguments.size() >= sizeof first) first = Reader(arguments).get<std::uint64_t>();
  const std::uint64_t mixed = (first ^ std::uint64_t{header.size} << 16 ^ header.call) * kOdd;
  return (mixed ^ mixed >> 32) * kOdd >> 32;
}

// Returns the end of what it has written.
std::byte* pack_words(Bytes command, std::vector<PackedWord>& last, std::byte* out) {
  const std::size_t whole = command.size() / sizeof(PackedWord);
  PackedWord tail = 0;
  std::memcpy(&tail, command.data() + whole * sizeof tail, command.size() % sizeof tail);
  for (std::size_t start = 0; start < last.size(); start += kWordsInMask) {
    PackedWord mask = 0;
    std::byte* place_of_mask = std::exchange(out, out + sizeof mask);
    const bool is_same =
        start + kWordsInMask <= whole &&
        std::memcmp(&command[start * sizeof mask], &last[start], kWordsInMask * sizeof mask) == 0;
    for (std::size_t at = start, end = std::min(start + kWordsInMask, last.size());
         !is_same && at < end; ++at) {
      PackedWord word = tail;
      if (at < whole) std::memcpy(&word, &command[at * sizeof word], sizeof word);
      if (word == last[at]) continue;
      last[at] = word;
      mask |= PackedWord{1} << (at - start);
      std::memcpy(std::exchange(out, out + sizeof word), &word, sizeof word);
    }
    std::memcpy(place_of_mask, &mask, sizeof mask);
  }
  return out;
}

}  // namespace

std::vector<std::uint32_t>& CommandPacker::words_of(std::uint16_t slot, std::size_t size) {
  slots_.resize(kSlots);
  std::vector<PackedWord>& words = slots_[slot];
  const std::size_t count = (size + sizeof(PackedWord) - 1) / sizeof(PackedWord);
  if (words.size() != count) words.assign(count, 0);
  return words;
}

// Copied bytes are left as they are, or a frame's length would say how much one user's data has in
// common with another's.
void CommandPacker::pack(Bytes commands, Buffer& out) {
  for (Reader rest(commands); !rest.done();) {
    const auto header = Reader(rest).get<CommandHeader>();
    const Bytes command = rest.take(header.size);
    const bool has_slot = command.size() <= kLargest && (header.hints & kHasPayload) == 0;
    const std::uint16_t slot =
        has_slot ? hash_sort(header, command.subspan(sizeof header)) % kSlots : kNoSlot;
    out.put(slot);
    out.put(header.size);
    if (!has_slot) {
      out.append(command);
      continue;
    }
    std::vector<PackedWord>& last = words_of(slot, command.size());
    const std::span room =
        out.extend((last.size() + last.size() / kWordsInMask + 1) * sizeof(PackedWord));
    out.shorten_to(pack_words(command, last, room.data()) - out.data());
  }
}

void CommandPacker::unpack(Bytes packed, Buffer& out) {
  for (Reader rest(packed); !rest.done();) {
    const auto slot = rest.get<std::uint16_t>();
    const auto size = rest.get<std::uint32_t>();
    if (slot > kNoSlot || (slot != kNoSlot && size > kLargest) || out.size() + size > kMaxBody) {
      throw ProtocolError("a packed command is over its limits");
    }
    if (slot == kNoSlot) {
      out.append(rest.take(size));
      continue;
    }
    std::vector<PackedWord>& last = words_of(slot, size);
    for (std::size_t start = 0; start < last.size(); start += kWordsInMask) {
      for (auto mask = rest.get<PackedWord>(); mask != 0; mask &= mask - 1) {
        const std::size_t at = start + std::countr_zero(mask);
        if (at >= last.size()) throw ProtocolError("a packed command has a word past its end");
        last[at] = rest.get<PackedWord>();
      }
    }
    out.append(bytes_at(last.data(), size));
  }
}

}  // namespace rgpu
