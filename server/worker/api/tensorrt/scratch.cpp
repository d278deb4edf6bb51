#include "server/worker/api/tensorrt/scratch.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "proto/api/tensorrt/wire.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/settings.hpp"

namespace rgpu::worker {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "rgpu-tensorrt-";

std::mutex mutex;
std::map<std::string, std::string, std::less<>> client_names;

[[noreturn]] void refuse_disk(const std::string& path) {
  throw trt::Refusal(text("the server cannot write ", path, ": ", errno_text(errno),
                          ". Make room there, or start rgpud with another TMPDIR"));
}

Fd lock_folder(const fs::path& folder) {
  Fd lock(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat facts {};
  const bool is_ours = lock && fstat(lock.get(), &facts) == 0 && facts.st_uid == geteuid();
  return is_ours && flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Fd();
}

// A worker holds its folder's lock for life, so one that can be locked was left by a killed worker.
// A new one is locked before it gets the name that this looks for.
void remove_abandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(kPrefix)) continue;
    if (const Fd lock = lock_folder(entry.path())) fs::remove_all(entry.path(), ignored);
  }
}

fs::path make_own_folder() {
  const fs::path parent = setting("TMPDIR").empty() ? "/tmp" : setting("TMPDIR");
  remove_abandoned(parent);
  std::string draft = parent / ".rgpu-XXXXXX";
  if (mkdtemp(draft.data()) == nullptr) refuse_disk(parent);
  lock_folder(draft).release();
  fs::path folder = parent / text(kPrefix, getpid(), draft.substr(draft.rfind('-')));
  if (rename(draft.c_str(), folder.c_str()) != 0) refuse_disk(folder);
  return folder;
}

}  // namespace

Scratch::Scratch(std::string_view known_as) {
  const std::lock_guard lock(mutex);
  static const fs::path own = make_own_folder();
  folder_ = own / text(client_names.size());
  if (mkdir(folder_.c_str(), 0700) != 0) refuse_disk(folder_);
  client_names.emplace(path_of(""), known_as);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string Scratch::path_of(std::string_view name) const {
  const fs::path relative = fs::path(name).lexically_normal();
  if (relative.is_absolute() || name.find('\0') != std::string_view::npos ||
      (!relative.empty() && *relative.begin() == "..")) {
    throw trt::Refusal(text("the file ", name, " is outside the model's folder. Move it there"));
  }
  return folder_ / relative;
}

void Scratch::write(std::string_view name, Bytes contents) const {
  const fs::path path = path_of(name);
  std::error_code shows_below;
  fs::create_directories(path.parent_path(), shows_below);
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file) refuse_disk(path);
  while (!contents.empty()) {
    const ssize_t written = ::write(file.get(), contents.data(), contents.size());
    if (written < 0 && errno != EINTR) refuse_disk(path);
    contents = contents.subspan(std::max<ssize_t>(written, 0));
  }
}

std::string Scratch::as_client_knows(std::string_view words) {
  if (words.find(kPrefix) == std::string_view::npos) return {};
  std::string changed(words);
  const std::lock_guard lock(mutex);
  for (const auto& [own, known] : client_names) {
    for (std::size_t at = 0; (at = changed.find(own, at)) != std::string::npos;
         at += known.size()) {
      changed.replace(at, own.size(), known);
    }
  }
  return changed;
}

}  // namespace rgpu::worker
