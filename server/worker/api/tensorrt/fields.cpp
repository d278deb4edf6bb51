#include "server/worker/api/tensorrt/fields.hpp"

#include <csignal>
#include <map>
#include <mutex>

#include "proto/api/tensorrt/wire.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/text.hpp"

namespace rgpu::worker {
namespace {

// Each takes two of the 65,530 mappings that Linux gives a process.
constexpr std::size_t kMaxFields = 20'000;

// A read that is beyond the reach must still fault here, to be refused.
constexpr std::size_t kGuardedBytes = 2 * trt::kFieldReach;

struct PlacedField {
  std::string name;
  std::uint64_t address = 0;
  std::byte* data = nullptr;
  std::size_t sent = 0;
  std::size_t readable = 0;  // from `data` to the first page that faults

  std::size_t reach() const { return sent + trt::kFieldReach; }
};

struct PlacedFields {
  std::mutex mutex;
  std::map<const std::byte*, PlacedField> by_end;
  std::multimap<std::uint64_t, const PlacedField*> by_address;
  FieldSource* source = nullptr;
  struct sigaction other_handler {};
};

// Plugins run until the process has ended.
PlacedFields& placed_fields() {
  static auto* const all = new PlacedFields;
  return *all;
}

// False if the place is not after a field.
bool extend_field(const std::byte* place) {
  PlacedFields& all = placed_fields();
  std::unique_lock lock(all.mutex);
  const auto found = all.by_end.upper_bound(place);
  if (found == all.by_end.end() || place < found->second.data) return false;
  PlacedField& field = found->second;
  const std::size_t wanted = place - field.data;
  const std::size_t start = field.readable;
  if (wanted < start) return true;  // another thread has fetched it
  lock.unlock();

  // Doubling keeps the round trips few.
  const std::size_t needed = page_ceiling(wanted + 1 - start);
  const bool is_near = wanted < field.reach();
  Mapping more = Mapping::anonymous(
      is_near ? std::clamp(start - field.sent, needed, field.reach() - start) : needed);
  const std::size_t given =
      more && is_near ? all.source->read_field(field.address, start, more.bytes()) : 0;
  if (wanted >= start + given) {
    all.source->refuse_field(
        text("a plugin read byte ", wanted, " of its field '", field.name,
             "', of which the program has ", start + given,
             is_near ? "" : " within rgpu's limit of 64 MiB after the declared length",
             ". Check the field's data, type and length"));
  }
  const std::size_t size = std::max(needed, page_ceiling(given));
  lock.lock();
  if (field.readable != start) return true;
  // Other threads must never see the pages without their contents.
  if (mremap(more.data(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, field.data + start) ==
      MAP_FAILED) {
    return false;
  }
  if (const std::span rest = more.release().subspan(size); !rest.empty()) {
    munmap(rest.data(), rest.size());
  }
  field.readable += size;
  return true;
}

// The field that holds an address at or just below the place. Small numbers are no addresses.
const PlacedField* field_pointing_at(std::uint64_t place) {
  constexpr std::uint64_t kLowestAddress = 64 << 10;
  const std::lock_guard lock(placed_fields().mutex);
  for (const auto& [end, field] : placed_fields().by_end) {
    for (Reader words({field.data, field.readable / 8 * 8}); !words.done();) {
      const auto word = words.get<std::uint64_t>();
      if (word >= kLowestAddress && place - word < trt::kFieldReach) return &field;
    }
  }
  return nullptr;
}

// False if no field leads there. A thread of the plugin's own goes on with zeros, but no call
// succeeds after that.
bool refuse_pointer(std::uint64_t place) {
  const PlacedField* field = field_pointing_at(place);
  if (field == nullptr) return false;
  placed_fields().source->refuse_field(
      text("a plugin followed a pointer in its field '", field->name, "' into the program's ",
           "memory, but it runs on the server. Put the values themselves in the field"));
  return mmap(reinterpret_cast<void*>(page_floor(place)), kPageBytes, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED;
}

// The fault comes from a read in a plugin's own code, so this may do what a callback may.
void on_field_fault(int signal, siginfo_t* facts, void* /*context*/) {
  const int saved = errno;
  const bool is_handled =
      (facts->si_code == SEGV_ACCERR && extend_field(static_cast<std::byte*>(facts->si_addr))) ||
      (facts->si_code == SEGV_MAPERR &&
       refuse_pointer(reinterpret_cast<std::uint64_t>(facts->si_addr)));
  if (!is_handled) {
    sigaction(signal, &placed_fields().other_handler, nullptr);
    if (facts->si_code <= 0) raise(signal);  // it was sent, and so does not come again
  }
  errno = saved;
}

// A library that was loaded since the last time may have set a handler of its own.
void catch_field_faults(PlacedFields& all) {
  struct sigaction ours {};
  struct sigaction before {};
  ours.sa_sigaction = on_field_fault;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &ours, &before);
  if (before.sa_sigaction != on_field_fault) all.other_handler = before;
}

}  // namespace

void set_field_source(FieldSource& source) { placed_fields().source = &source; }

const void* place_field(const char* name, std::uint64_t address, Bytes data) {
  PlacedFields& all = placed_fields();
  const std::string_view known_as = name != nullptr ? name : "";
  const std::lock_guard lock(all.mutex);
  catch_field_faults(all);
  for (auto [same, end] = all.by_address.equal_range(address); same != end; ++same) {
    const PlacedField& field = *same->second;
    if (field.readable == field.sent && field.name == known_as &&
        as_text({field.data, field.sent}) == as_text(data)) {
      return field.data;
    }
  }
  if (all.by_end.size() >= kMaxFields) {
    throw trt::Refusal(text("the program has given plugins ", kMaxFields, " different fields, ",
                            "which is rgpu's limit. Build its engines in several processes"));
  }
  const std::size_t own = page_ceiling(data.size());
  void* memory = mmap(nullptr, own + kGuardedBytes, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory, own, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  std::byte* start = static_cast<std::byte*>(memory) + own - data.size();
  std::copy(data.begin(), data.end(), start);
  const PlacedField field{std::string(known_as), address, start, data.size(), data.size()};
  all.by_address.emplace(
      address, &all.by_end.emplace(start + data.size() + kGuardedBytes, field).first->second);
  return start;
}

}  // namespace rgpu::worker
