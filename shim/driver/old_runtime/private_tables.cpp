// The driver's private tables of functions, as far as NVIDIA's runtime up to 11.1
// and cuFFT need them. Nothing documents them; the layouts are those that these callers use.

#include "shim/driver/old_runtime/private_tables.hpp"

#include <vector>

#include "client/embedded_runtime.hpp"
#include "generated/shim_calls.hpp"
#include "proto/api/driver/exports/refuse.hpp"
#include "proto/base/text.hpp"
#include "proto/base/uuid.hpp"
#include "shim/driver/old_runtime/driver_check.hpp"
#include "shim/driver/old_runtime/slots.hpp"

namespace rgpu::shim {
namespace {

using namespace old_runtime;
using Word = std::uintptr_t;

// From 11.2 on, the runtime asks for this table to check that the driver is NVIDIA's. This one is
// not, so the table is never served.

// Such a runtime asks for this one first, and gives up without it. No older one asks for it.
constexpr std::string_view kBeforeDriverCheck = "263e8860-7cd2-6143-92f6-bbd5006dfa7e";

constexpr std::size_t kMaxSlots = 104;

template <std::size_t kSlot>
int refuse_slot() {
  static const std::string name = text("function ", kSlot, " of a private table of the driver");
  return refuse(name, "only what NVIDIA's runtime and libraries up to 11.1 call is served");
}

template <std::size_t... kSlots>
std::array<Word, kMaxSlots> refusals(std::index_sequence<kSlots...>) {
  return {reinterpret_cast<Word>(refuse_slot<kSlots>)...};
}

struct Slot {
  template <class Function>
  Slot(std::size_t at, Function* function) : index(at), value(reinterpret_cast<Word>(function)) {}

  std::size_t index;
  Word value;
};

struct Table {
  // Slot 0 holds the size in bytes, unless it is given a function.
  Table(std::string_view uuid, std::size_t count, std::initializer_list<Slot> served)
      : id(uuid), slots(refusals(std::make_index_sequence<kMaxSlots>())) {
    slots[0] = count * sizeof(Word);
    for (const Slot& slot : served) slots[slot.index] = slot.value;
  }

  std::string_view id;
  std::array<Word, kMaxSlots> slots;
};

// One word for each kind of event that a tool may ask the runtime to report. No tool has asked.
template <std::size_t kWords>
CUresult give_tool_switches(void** switches, std::size_t* count) {
  static std::array<std::uint32_t, kWords> all_off;
  if (const CUresult result = answer(switches, all_off.data())) return result;
  return answer(count, kWords);
}

// The runtime calls this for each module as the process exits, and the worker is about to end.
CUresult leave_module_at_exit() { return CUDA_SUCCESS; }

CUresult give_context_id(CUcontext context, unsigned long long* id) {
  return ::cuCtxGetId(context, id);
}

// Returns their count.
unsigned visit_functions(CUcontext, CUmodule module, void (*visit)(void*, CUfunction, int),
                         void* user) noexcept try {
  unsigned count = 0;
  if (::cuModuleGetFunctionCount(&count, module) != CUDA_SUCCESS) return 0;
  if (visit == nullptr || count == 0) return count;
  std::vector<CUfunction> functions(count);
  if (::cuModuleEnumerateFunctions(functions.data(), count, module) != CUDA_SUCCESS) return 0;
  for (CUfunction function : functions) visit(user, function, 0);
  return count;
} catch (const std::bad_alloc&) {
  return 0;
}

CUresult load_fatbin(const void* fatbin, CUmodule* module) { return load_module(module, fatbin); }

const auto& tables() {
  static const std::array kTables{
      Table("6bd5fb6c-5bf4-e74a-8987-d93912fd9df9", 13,
            {{1, load_module},
             {2, give_primary_context},
             {6, load_module},
             {7, leave_module_at_exit},
             {8, load_fatbin}}),
      Table("a094798c-2e74-2e74-93f2-0800200c0a66", 7,
            {{2, give_tool_switches<1024>}, {6, give_tool_switches<14>}}),
      Table("42d85a81-23f6-cb47-8298-f6e78a3aecdc", 3, {}),
      Table("c693336e-1121-df11-a8c3-68f355d89593", 3,
            {{0, put_local_value}, {1, delete_local_value}, {2, get_local_value}}),
      Table("6e163fbe-b958-444d-835c-e182aff1991e", 104, {{7, visit_functions}}),
      Table("21318c60-9714-3248-8ca6-41ff7324c8f2", 95, {{4, give_context_id}}),
  };
  return kTables;
}

}  // namespace

std::uint16_t old_runtime::origin() {
  static const std::uint16_t found = [] {
    std::uint16_t index = 0;
    while (export_name(index) != std::string_view("cuGetExportTable")) ++index;
    return index;
  }();
  return found;
}

// Libraries ask for tables that they can do without, so an unknown one is refused in silence, as
// NVIDIA's driver does.
CUresult old_runtime::find_table(const void** table_out, const CUuuid* uuid) {
  const std::string id = uuid_digits(uuid->bytes);
  if (id == kDriverCheck || id == kBeforeDriverCheck) {
    note_driver_check(uuid);
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  for (const Table& table : tables()) {
    if (table.id == id) return answer(table_out, table.slots.data());
  }
  explain_unknown_table(uuid);
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace rgpu::shim
