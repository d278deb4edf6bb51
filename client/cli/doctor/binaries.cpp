#include "client/cli/doctor/binaries.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "client/cli/capture.hpp"
#include "client/embedded_runtime.hpp"
#include "proto/api/driver/image.hpp"
#include "proto/base/elf.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/trust/secrets.hpp"

namespace rgpu::cli::doctor {
namespace {

std::size_t find_fast(std::string_view bytes, std::string_view part, std::size_t from) {
  const void* found = memmem(bytes.data() + from, bytes.size() - from, part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - bytes.data() : bytes.npos;
}

}  // namespace

// Machine code runs on later GPUs of its own generation, and PTX on all later ones.
bool Kernels::run_on(unsigned architecture) const {
  auto fits = [&](unsigned code) { return code / 10 == architecture / 10 && code <= architecture; };
  return std::ranges::any_of(machine_code, fits) || (!ptx.empty() && *ptx.begin() <= architecture);
}

Binary::Binary(std::string path)
    : path_(std::move(path)), content_(Mapping::of_file(path_.c_str())) {}

bool Binary::is_elf() const { return has_elf_magic(bytes()); }

bool Binary::is_for_this_cpu() const {
  const Elf elf(bytes());
  return elf.is_64_bit() && elf.header().e_machine == EM_X86_64;
}

std::string Binary::interpreter() const {
  const std::string_view all = bytes();
  if (all.starts_with("#!")) return text(trimmed(split(all.substr(2, 256), '\n').front()));
  const auto segment = Elf(all).segment(PT_INTERP);
  if (!segment || segment->p_offset >= all.size()) return {};
  return text(split(all.substr(segment->p_offset, 256), '\0').front());
}

bool Binary::checks_driver() const {
  std::string digits(client::kDriverCheck);
  std::erase(digits, '-');
  return content_ && find_fast(bytes(), from_hex(digits).value(), 0) != std::string_view::npos;
}

Kernels Binary::kernels() const {
  constexpr std::string_view kFatbin("\x50\xed\x55\xba\x01\x00\x10\x00", 8);
  Kernels found;
  for (std::size_t at = 0;
       content_ && (at = find_fast(bytes(), kFatbin, at)) != std::string_view::npos;) {
    const auto fatbin = image_bytes(content_.data() + at, content_.size() - at);
    at += fatbin ? fatbin->size() : kFatbin.size();
    if (!fatbin) continue;
    for (const FatbinEntry& entry : fatbin_entries(*fatbin)) {
      if (entry.header.kind == FatbinEntryHeader::kPtx) found.ptx.insert(entry.header.architecture);
      if (entry.header.kind == FatbinEntryHeader::kElf)
        found.machine_code.insert(entry.header.architecture);
    }
  }
  return found;
}

// As ldd does: the system's loader only lists them, whatever loader the file asks for.
std::vector<std::string> Binary::libraries() const {
  const bool is_library = path_.find(".so") != path_.npos;
  if (interpreter().empty() && !is_library) return {};
  const Captured listing =
      capture({"/lib64/ld-linux-x86-64.so.2", std::filesystem::absolute(path_)}, 20,
              [] { setenv("LD_TRACE_LOADED_OBJECTS", "1", 1); });
  std::vector<std::string> found;
  for (std::string_view line : split(listing.output, '\n')) {
    constexpr std::string_view kArrow = " => ";
    const std::size_t arrow = line.find(kArrow);
    if (arrow == line.npos) continue;
    const std::string_view path = line.substr(arrow + kArrow.size());
    found.emplace_back(path == "not found" ? trimmed(line.substr(0, arrow))
                                           : path.substr(0, path.rfind(" (0x")));
  }
  return found;
}

}  // namespace rgpu::cli::doctor
