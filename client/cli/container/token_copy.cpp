#include "client/cli/container/token_copy.hpp"

#include "proto/base/settings.hpp"
#include "proto/control/small_file.hpp"

namespace rgpu::cli {
namespace {

namespace fs = std::filesystem;

// Those in memory come first.
fs::path make_private_folder() {
  using Name = std::string_view;
  for (const Name base :
       {setting("XDG_RUNTIME_DIR"), Name("/dev/shm"), setting("TMPDIR"), Name("/tmp")}) {
    std::string folder = text(base, "/rgpu-token-XXXXXX");
    if (base.starts_with('/') && mkdtemp(folder.data()) != nullptr) return folder;
  }
  throw std::runtime_error(text("cannot make a folder for the token's file: ", errno_text(errno),
                                ". Set XDG_RUNTIME_DIR to one that you may write to"));
}

}  // namespace

TokenCopy::TokenCopy(const Token& token) : folder_(make_private_folder()) {
  auto remove_at_our_end = [this] {
    read_text(Fd(STDIN_FILENO));
    remove();
    _exit(0);
  };
  start_helper(
      {.arguments = {}, .descriptors = {replay_.read_end.get()}, .before_exec = remove_at_our_end});
  control::write_small_file(path(), token.str() + "\n", control::Writing::kFast);
  fs::permissions(path(), fs::perms::owner_read | fs::perms::group_read | fs::perms::others_read);
}

void TokenCopy::remove() const {
  std::error_code gone;
  fs::remove_all(folder_, gone);
}

}  // namespace rgpu::cli
