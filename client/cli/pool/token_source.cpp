#include "client/cli/pool/token_source.hpp"

#include <cstring>
#include <filesystem>

#include "client/cli/run/reports/report_file.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/base/redaction.hpp"
#include "proto/base/settings.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/small_file.hpp"
#include "proto/trust/tls.hpp"

namespace rgpu::cli {
namespace {

namespace fs = std::filesystem;

// By now its pid may be that of a process whose descriptor is a pipe or a terminal.
void check_still_held(const std::string& path) {
  std::error_code gone;
  if (fs::read_symlink(path, gone).string().starts_with("/memfd:rgpu-")) return;
  throw std::invalid_argument(
      "the token is held by an outer rgpu, which has ended, or has another user or pid namespace. "
      "Give --token-file to either of them");
}

}  // namespace

TokenSource::TokenSource(const std::optional<std::string>& file) : file_(file) {
  if (file) return;
  if (const char* words = getenv(kTokenVariable)) {
    words_ = words;
  } else if (const std::string_view path = setting(kTokenFileVariable); !path.empty()) {
    file_ = path;
    is_inherited_ = path.starts_with("/proc/") && !path.starts_with("/proc/self/");
  }
}

const std::string& TokenSource::words() const {
  if (words_) return *words_;
  if (is_inherited_) check_still_held(file_.value());
  return words_.emplace(control::read_text_file(file_.value()));
}

std::optional<Token> TokenSource::token() const {
  if (!exists()) return std::nullopt;
  const std::string_view content = trimmed(words());
  tls::load(tls_module_path());
  try {
    return Token::parse(content);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(text("the token in ", file_.value_or(kTokenVariable),
                                     " is not valid: ", error.what(),
                                     ". Copy all that `rgpud token create` printed"));
  }
}

std::string TokenSource::lasting_file() const {
  std::error_code absent;
  const bool lasts = file_ && !file_->starts_with("/proc/") && !ReportFile::is_stream(*file_) &&
                     fs::is_regular_file(*file_, absent);
  return lasts ? fs::absolute(*file_, absent) : "";
}

Fd TokenSource::hide() const {
  // /proc/PID/environ shows what a process began with, whatever it unsets.
  if (char* value = getenv(kTokenVariable)) std::memset(value, 0, std::strlen(value));
  unsetenv(kTokenVariable);
  unsetenv(kTokenFileVariable);
  if (!exists()) return Fd();
  std::string path = lasting_file();
  Fd memory;
  try {
    if (path.empty()) {
      memory = make_shared_file("the token", words().size());
      if (pwrite(memory.get(), words().data(), words().size(), 0) < 0) return Fd();
      path = "/proc" / fs::read_symlink("/proc/self") / "fd" / text(memory.get());
    }
  } catch (const std::exception&) {
    path = file_.value_or("");  // whoever needs the token reports why it cannot be read
  }
  if (!has_token(path)) setenv(kTokenFileVariable, path.c_str(), 1);
  return memory;
}

std::string tls_module_path() { return installed(text("lib/rgpu/", tls::kModuleFile).c_str()); }

}  // namespace rgpu::cli
