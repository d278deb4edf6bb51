#include "client/memory/mirroring/written_pages.hpp"

#include <dirent.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <memory>

#include "proto/base/mapping.hpp"
#include "proto/base/number.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/system_file.hpp"
#include "proto/wire/handle_kind.hpp"

namespace rgpu::client {
namespace {

// Linux's interface, which older headers lack: see its admin-guide/mm/pagemap.rst.
constexpr std::uint64_t kProtectsUnpopulated = 1 << 13;
constexpr std::uint64_t kProtectsAsynchronously = 1 << 15;
constexpr std::uint64_t kFailIfUnregistered = 1 << 1;
constexpr std::uint64_t kPageIsWritten = 1 << 1;

struct ScannedPages {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t categories;
};

struct PageScan {
  std::uint64_t size = sizeof(PageScan);
  std::uint64_t flags = kFailIfUnregistered;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t walk_end = 0;
  ScannedPages* found = nullptr;
  std::uint64_t room = 1;
  std::uint64_t most_pages = 0;
  std::uint64_t inverted = 0;
  std::uint64_t all_of = kPageIsWritten;
  std::uint64_t any_of = 0;
  std::uint64_t returned = kPageIsWritten;
};
static_assert(sizeof(PageScan) == 96);

constexpr unsigned long kPagemapScan = _IOWR('f', 16, PageScan);

// Each range can add two mappings, of which a process may have about 65,000.
constexpr std::size_t kMostTrackedRanges = 4096;

// Protecting costs about as much as comparing this many bytes, so it waits until they have been.
constexpr std::size_t kBytesWorthProtecting = 256 << 10;
constexpr std::size_t kBytesWorthAnOpenFile = 16 << 10;

// For an RDMA card, say.
bool may_have_pinned_pages() {
  constexpr std::string_view kField = "\nVmPin:";
  const std::string status = all_lines("/proc/self/status");
  const std::size_t field = status.find(kField);
  if (field == std::string::npos) return true;
  const std::size_t digits = status.find_first_not_of(" \t", field + kField.size());
  return digits == std::string::npos || status[digits] != '0';
}

// An io_uring can have pinned buffers that the kernel does not count, and files of its own.
bool may_have_direct_io(std::size_t& open_files) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
  if (!folder) return true;
  for (open_files = 0; const dirent* entry = readdir(folder.get()); ++open_files) {
    const int flags = fcntl(whole_number<int>(entry->d_name).value_or(-1), F_GETFL);
    if (flags != -1 && (flags & O_DIRECT) != 0) return true;
    std::array<char, 32> target{};
    if (readlinkat(dirfd(folder.get()), entry->d_name, target.data(), target.size() - 1) > 0 &&
        std::string_view(target.data()) == "anon_inode:[io_uring]") {
      return true;
    }
  }
  return false;
}

// Ranks on one host write each other's memory with process_vm_writev, which pins a page as a device
// does, and shows nowhere.
bool is_mpi_rank() { return !setting("PMIX_RANK").empty() || !setting("PMI_RANK").empty(); }

std::uint64_t first_whole_page(Bytes memory) { return page_ceiling(address_of(memory.data())); }

std::uint64_t end_of_whole_pages(Bytes memory) {
  return page_floor(address_of(memory.data()) + memory.size());
}

}  // namespace

PageTracker::PageTracker()
    : faults_(Fd::out_of_the_way(
          static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)))),
      pagemap_(Fd::out_of_the_way(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC))) {
  uffdio_api api{UFFD_API, kProtectsUnpopulated | kProtectsAsynchronously, 0};
  if (!pagemap_ || is_mpi_rank() || ioctl(faults_.get(), UFFDIO_API, &api) != 0) faults_ = Fd();
}

// It fails if another userfaultfd has any of the pages.
bool PageTracker::add(Run pages) {
  uffdio_register wanted{{pages.start, pages.end - pages.start}, UFFDIO_REGISTER_MODE_WP, 0};
  if (ranges_ == kMostTrackedRanges || ioctl(faults_.get(), UFFDIO_REGISTER, &wanted) != 0)
    return false;
  ++ranges_;
  return true;
}

void PageTracker::remove(Run pages) {
  uffdio_range range{pages.start, pages.end - pages.start};
  ioctl(faults_.get(), UFFDIO_UNREGISTER, &range);
  --ranges_;
}

// It fails if the program has mapped other memory there.
std::optional<PageTracker::Run> PageTracker::first_written(Run pages) const {
  ScannedPages found{pages.end, pages.end, 0};
  PageScan scan{.start = pages.start, .end = pages.end, .found = &found};
  if (ioctl(pagemap_.get(), kPagemapScan, &scan) < 0) return std::nullopt;
  return Run{found.start, found.end};
}

// A device writes past the page tables. Pinning a page for it counts as a write, but only once. So
// a page that was pinned before it is protected here could change unseen, and tracking must end.
void PageTracker::protect(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    uffdio_writeprotect wanted{{run.start, run.end - run.start}, UFFDIO_WRITEPROTECT_MODE_WP};
    ioctl(faults_.get(), UFFDIO_WRITEPROTECT, &wanted);
  }
  if (may_have_direct_io(open_files_) || may_have_pinned_pages()) faults_ = Fd();
}

WrittenPages::WrittenPages(PageTracker& tracker, Bytes memory)
    : tracker_(tracker),
      pages_{first_whole_page(memory), end_of_whole_pages(memory)},
      is_added_(memory.size() >= kLeastBytes && tracker.add(pages_)) {}

WrittenPages::~WrittenPages() {
  if (is_added_) tracker_.remove(pages_);
}

void WrittenPages::scan(Run rest, const VisitRun& visit) {
  while (rest.start != rest.end) {
    const auto run = has_failed_ ? std::nullopt : tracker_.first_written(rest);
    has_failed_ = !run;
    if (has_failed_) return visit(rest);
    if (run->start != run->end) visit(*run);
    rest.start = run->end;
  }
}

void WrittenPages::scan_and_protect(Run rest, const VisitRun& visit) {
  std::vector<Run> runs;
  scan(rest, [&](Run run) {
    runs.push_back(run);
    listed_bytes_ += run.end - run.start;
  });
  if (listed_bytes_ >=
      std::max(kBytesWorthProtecting, tracker_.open_files_ * kBytesWorthAnOpenFile)) {
    tracker_.protect(runs);
    listed_bytes_ = 0;
  }
  for (std::size_t i = 0; i < runs.size(); ++i) {
    visit(runs[i]);
    scan({runs[i].end, i + 1 != runs.size() ? runs[i + 1].start : rest.end}, visit);
  }
}

// A page that the part shares with other bytes is always listed, and never protected.
void WrittenPages::list(Bytes part, bool may_protect, const std::function<void(Bytes)>& visit) {
  if (!are_tracked() || part.size() < kLeastBytes) return visit(part);
  const std::uint64_t base = address_of(part.data());
  const VisitRun visit_run = [&](Run run) {
    if (run.start != run.end) visit(part.subspan(run.start - base, run.end - run.start));
  };
  const Run whole{first_whole_page(part), end_of_whole_pages(part)};
  visit_run({base, whole.start});
  if (may_protect) {
    scan_and_protect(whole, visit_run);
  } else {
    scan(whole, visit_run);
  }
  visit_run({whole.end, base + part.size()});
}

}  // namespace rgpu::client
