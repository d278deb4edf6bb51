#include "shim/loader/audit/providers.h"

#include "proto/api/tensorrt/bridge.h"
#include "proto/base/no_libc/system.h"
#include "shim/loader/audit/elf_file.h"

bool is_unserved_provider(const char* path, const struct link_map* driver) {
  struct ElfFile elf;
  if (base_name(path) == path ||
      after_prefix(base_name(path), "libonnxruntime_providers_") == NULL ||
      open_library(&elf, path) != kOpened) {
    return false;
  }
  const Elf64_Addr entry = ((const Elf64_Ehdr*)driver->l_addr)->e_entry;
  __typeof__(&rgpu_is_unserved) is_unserved = (void*)(driver->l_addr + entry);
  bool found = false;
  char soname[64];
  for (unsigned index = 0; !found && read_needed(&elf, index, soname, sizeof soname); ++index) {
    found = is_unserved(soname);
  }
  close_file(elf.file);
  return found;
}
