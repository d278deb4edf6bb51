// The records are those of PKWARE's APPNOTE, section 4.3.

#include "server/store/wheel.hpp"

#include <sys/stat.h>

#define ZLIB_CONST
#include <zlib.h>

#include "proto/base/text.hpp"

namespace rgpu::libraries {
namespace {

constexpr std::uint64_t kInflatePiece = 1 << 20;
constexpr std::uint64_t kMaxDirectory = 256 << 20;
constexpr std::size_t kLocalHeaderBytes = 30;
constexpr std::size_t kEntryBytes = 46;
constexpr std::size_t kEndBytes = 22;
constexpr std::size_t kLocatorBytes = 20;
constexpr std::size_t kLongEndBytes = 56;
constexpr std::uint16_t kStored = 0;
constexpr std::uint16_t kDeflated = 8;

template <class T>
T field(Bytes record, std::size_t offset) {
  return Reader(record.subspan(offset)).get<T>();
}

// A number that does not fit its 32 bits is in the extra field of kind 1, in this order.
void take_long_fields(Reader extras, Wheel::Entry& entry) {
  while (extras.rest().size() >= 4) {
    const auto kind = extras.get<std::uint16_t>();
    Reader numbers(extras.take(extras.get<std::uint16_t>()));
    for (std::uint64_t* number : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (kind == 1 && *number == UINT32_MAX) *number = numbers.get<std::uint64_t>();
    }
  }
}

}  // namespace

Wheel::Wheel(std::filesystem::path path)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)),
      size_(std::filesystem::file_size(path_)) {
  const Buffer directory = read_directory();
  try {
    for (Reader rest(directory.bytes()); !rest.done();) {
      const Bytes record = rest.take(kEntryBytes);
      require(as_text(record).starts_with("PK\1\2"));
      Entry entry{.name = as_text(rest.take(field<std::uint16_t>(record, 28))),
                  .size = field<std::uint32_t>(record, 24),
                  .packed_size = field<std::uint32_t>(record, 20),
                  .offset = field<std::uint32_t>(record, 42),
                  .crc = field<std::uint32_t>(record, 16),
                  .method = field<std::uint16_t>(record, 10),
                  .is_link = S_ISLNK(field<std::uint16_t>(record, 40))};
      take_long_fields(Reader(rest.take(field<std::uint16_t>(record, 30))), entry);
      rest.take(field<std::uint16_t>(record, 32));
      require(entry.name.native().find('\0') == std::string::npos);
      entries_.push_back(std::move(entry));
    }
  } catch (const ProtocolError&) {
    require(false);
  }
}

void Wheel::require(bool condition) const {
  if (!condition) throw std::runtime_error(text(path_.string(), " is damaged. Download it again"));
}

Buffer Wheel::read_at(std::uint64_t offset, std::uint64_t size) const {
  require(offset <= size_ && size <= size_ - offset);
  Buffer bytes;
  for (std::span<std::byte> room = bytes.extend(size); !room.empty();) {
    const auto at = static_cast<off_t>(offset + size - room.size());
    const ssize_t count = pread(file_.get(), room.data(), room.size(), at);
    require(count > 0);
    room = room.subspan(count);
  }
  return bytes;
}

Buffer Wheel::read_directory() const {
  const std::uint64_t most = std::min(size_, kLocatorBytes + kEndBytes + UINT16_MAX);
  const Buffer ending = read_at(size_ - most, most);
  const std::string_view letters = as_text(ending.bytes());
  const std::size_t end = letters.rfind("PK\5\6", most - kEndBytes);
  if (most < kEndBytes || end == letters.npos) {
    throw std::runtime_error(text(path_.string(), " is not a wheel, or not a whole one. Download ",
                                  "it again; or unpack an archive, and name its folder"));
  }
  std::uint64_t size = field<std::uint32_t>(ending.bytes(), end + 12);
  std::uint64_t offset = field<std::uint32_t>(ending.bytes(), end + 16);
  if (end >= kLocatorBytes && letters.substr(end - kLocatorBytes).starts_with("PK\6\7")) {
    const Buffer long_end =
        read_at(field<std::uint64_t>(ending.bytes(), end - kLocatorBytes + 8), kLongEndBytes);
    size = field<std::uint64_t>(long_end.bytes(), 40);
    offset = field<std::uint64_t>(long_end.bytes(), 48);
  }
  require(size <= kMaxDirectory);
  return read_at(offset, size);
}

void Wheel::read(const Entry& entry, const Sink& sink) const {
  if (entry.method != kStored && entry.method != kDeflated) {
    throw std::runtime_error(text(path_.string(), " is compressed in a way that wheels are not. ",
                                  "Unpack it, and name its folder"));
  }
  const Buffer header = read_at(entry.offset, kLocalHeaderBytes);
  const std::uint64_t start = entry.offset + kLocalHeaderBytes +
                              field<std::uint16_t>(header.bytes(), 26) +
                              field<std::uint16_t>(header.bytes(), 28);
  std::uint64_t size = 0;
  uLong crc = 0;
  auto deliver = [&](Bytes bytes) {
    require((size += bytes.size()) <= entry.size);
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    sink(bytes);
  };

  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, inflateEnd);
  std::vector<Bytef> plain(kInflatePiece);
  for (std::uint64_t done = 0; done < entry.packed_size; done += kInflatePiece) {
    Buffer packed = read_at(start + done, std::min(kInflatePiece, entry.packed_size - done));
    if (entry.method == kStored) {
      deliver(packed.bytes());
      continue;
    }
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = packed.size();
    do {
      stream.next_out = plain.data();
      stream.avail_out = plain.size();
      const int result = inflate(&stream, Z_NO_FLUSH);
      require(result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR);
      deliver(bytes_at(plain.data(), plain.size() - stream.avail_out));
    } while (stream.avail_out == 0);
  }
  require(size == entry.size && crc == entry.crc);
}

}  // namespace rgpu::libraries
