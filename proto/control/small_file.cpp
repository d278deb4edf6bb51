#include "proto/control/small_file.hpp"

#include <sys/stat.h>

#include "proto/base/fd.hpp"
#include "proto/base/random.hpp"
#include "proto/base/text.hpp"

namespace rgpu::control {
namespace {

constexpr std::size_t kMaxBytes = 1 << 20;

bool write_all(const Fd& file, std::string_view content) {
  while (!content.empty()) {
    const ssize_t count = write(file.get(), content.data(), content.size());
    if (count < 0 && errno != EINTR) return false;
    content.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

// Each half of a surrogate pair is encoded by itself, which does for comments.
std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  std::string out;
  for (; bytes.size() >= 2; bytes.remove_prefix(2)) {
    const unsigned unit = static_cast<unsigned char>(bytes[is_big_endian ? 0 : 1]) << 8 |
                          static_cast<unsigned char>(bytes[is_big_endian ? 1 : 0]);
    const int tails = unit < 0x80 ? 0 : unit < 0x800 ? 1 : 2;
    out += static_cast<char>(std::array{0U, 0xc0U, 0xe0U}[tails] | unit >> 6 * tails);
    for (int tail = tails - 1; tail >= 0; --tail)
      out += static_cast<char>(0x80 | (unit >> 6 * tail & 0x3f));
  }
  return out;
}

}  // namespace

std::string read_small_file(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 4096> piece{};
  for (ssize_t count = 1; count != 0;) {
    count = file ? read(file.get(), piece.data(), piece.size()) : -1;
    if (count < 0 && errno != EINTR) {
      throw std::invalid_argument(text("cannot read ", path, ": ", errno_text(errno),
                                       ". Check its name and who may read it"));
    }
    content.append(piece.data(), std::max<ssize_t>(count, 0));
    if (content.size() > kMaxBytes)
      throw std::invalid_argument(
          text(path, " has more than 1 MiB. Check that it is the right file"));
  }
  return content;
}

std::string read_text_file(const std::string& path) {
  std::string raw = read_small_file(path);
  if (raw.starts_with("\xff\xfe") || raw.starts_with("\xfe\xff"))
    raw = from_utf16(raw, raw.front() == '\xfe');
  // No-break spaces come with what is copied from a web page.
  for (std::size_t at = 0; (at = raw.find("\xc2\xa0", at)) != raw.npos;) raw.replace(at, 2, " ");
  std::string plain;
  for (std::size_t i = raw.starts_with("\xef\xbb\xbf") ? 3 : 0; i < raw.size(); ++i) {
    if (raw[i] != '\r' || raw[i + 1] != '\n') plain += raw[i] == '\r' ? '\n' : raw[i];
  }
  return plain;
}

void give_to_folders_owner(const std::filesystem::path& path) {
  struct stat folder {};
  if (geteuid() != 0 || stat(path.parent_path().c_str(), &folder) != 0 || folder.st_uid == 0)
    return;
  // A file system that maps root to another user refuses, and the file is then as usable as before.
  [[maybe_unused]] const int result = lchown(path.c_str(), folder.st_uid, folder.st_gid);
}

void write_small_file(const std::filesystem::path& path, std::string_view content,
                      Writing writing) {
  const std::filesystem::path part =
      path.parent_path() / text(".", hex(random_value<std::uint64_t>()));
  const Fd file(open(part.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file) give_to_folders_owner(part);
  const bool is_written =
      file && write_all(file, content) && (writing == Writing::kFast || fsync(file.get()) == 0) &&
      (writing == Writing::kOnce ? link(part.c_str(), path.c_str()) == 0 || errno == EEXIST
                                 : rename(part.c_str(), path.c_str()) == 0);
  const int error = errno;
  unlink(part.c_str());
  if (!is_written) {
    throw std::runtime_error(text("cannot write ", path.string(), ": ", errno_text(error),
                                  ". Check the disk, and who may write there"));
  }
  if (writing != Writing::kFast)
    fsync(Fd(open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC)).get());
}

}  // namespace rgpu::control
