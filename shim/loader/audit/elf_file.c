#include "shim/loader/audit/elf_file.h"

#include "proto/base/no_libc/system.h"

static bool read_segment(const struct ElfFile* elf, unsigned index, Elf64_Phdr* segment) {
  return index < elf->header.e_phnum && read_at(elf->file, segment, sizeof *segment,
                                                elf->header.e_phoff + index * sizeof *segment);
}

static bool find_segment(const struct ElfFile* elf, unsigned type, Elf64_Phdr* segment) {
  for (unsigned index = 0; read_segment(elf, index, segment); ++index) {
    if (segment->p_type == type) return true;
  }
  return false;
}

/* Reads bytes by the address that they would be loaded at. */
static bool read_loaded(const struct ElfFile* elf, void* bytes, size_t size, Elf64_Addr address) {
  Elf64_Phdr segment = {0};
  for (unsigned index = 0; read_segment(elf, index, &segment); ++index) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
      return read_at(elf->file, bytes, size, segment.p_offset + (address - segment.p_vaddr));
    }
  }
  return false;
}

/* Counts among the entries with this tag. 0 if there is no such entry. */
static Elf64_Addr nth_dynamic_entry(const struct ElfFile* elf, Elf64_Sxword tag, unsigned index) {
  Elf64_Phdr segment = {0};
  Elf64_Dyn entry = {0};
  if (!find_segment(elf, PT_DYNAMIC, &segment)) return 0;
  for (size_t at = 0; at < segment.p_filesz; at += sizeof entry) {
    if (!read_at(elf->file, &entry, sizeof entry, segment.p_offset + at)) break;
    if (entry.d_tag == tag && index-- == 0) return entry.d_un.d_ptr;
    if (entry.d_tag == DT_NULL) break;
  }
  return 0;
}

static Elf64_Addr dynamic_entry(const struct ElfFile* elf, Elf64_Sxword tag) {
  return nth_dynamic_entry(elf, tag, 0);
}

static void read_name(const struct ElfFile* elf, Elf64_Addr place, char* name, size_t capacity) {
  if (!read_loaded(elf, name, capacity, dynamic_entry(elf, DT_STRTAB) + place)) name[0] = '\0';
  name[capacity - 1] = '\0';
}

enum Opened open_library(struct ElfFile* elf, const char* path) {
  *elf = (struct ElfFile){.file = open_to_read(path)};
  if (elf->file < 0) return kMissing;
  const Elf64_Ehdr* header = &elf->header;
  if (read_at(elf->file, &elf->header, sizeof *header, 0) &&
      after_prefix((const char*)header->e_ident, ELFMAG) != NULL &&
      header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_type == ET_DYN) {
    return kOpened;
  }
  close_file(elf->file);
  return kNotLibrary;
}

size_t thread_local_bytes(const struct ElfFile* elf) {
  Elf64_Phdr segment = {0};
  return find_segment(elf, PT_TLS, &segment) ? segment.p_memsz + segment.p_align : 0;
}

/* The place in the string table of the first symbol version, or 0. The definition before that one
 * is the file's own name. */
static Elf64_Addr symbol_version(const struct ElfFile* elf) {
  Elf64_Addr address = dynamic_entry(elf, DT_VERDEF);
  Elf64_Verdef definition = {0};
  Elf64_Verdaux name = {0};
  if (address == 0 || !read_loaded(elf, &definition, sizeof definition, address) ||
      definition.vd_next == 0) {
    return 0;
  }
  address += definition.vd_next;
  return read_loaded(elf, &definition, sizeof definition, address) &&
                 read_loaded(elf, &name, sizeof name, address + definition.vd_aux)
             ? name.vda_name
             : 0;
}

void read_original_name(const struct ElfFile* elf, char* name, size_t capacity) {
  const Elf64_Addr version = symbol_version(elf);
  read_name(elf, version != 0 ? version : dynamic_entry(elf, DT_SONAME), name, capacity);
}

bool read_needed(const struct ElfFile* elf, unsigned index, char* name, size_t capacity) {
  const Elf64_Addr place = nth_dynamic_entry(elf, DT_NEEDED, index);
  read_name(elf, place, name, capacity);
  return place != 0;
}

static bool read_section(const struct ElfFile* elf, unsigned index, Elf64_Shdr* section) {
  return index < elf->header.e_shnum && read_at(elf->file, section, sizeof *section,
                                                elf->header.e_shoff + index * sizeof *section);
}

static bool find_constants(const struct ElfFile* elf, Elf64_Shdr* section) {
  Elf64_Shdr names = {0};
  if (!read_section(elf, elf->header.e_shstrndx, &names)) return false;
  for (unsigned index = 0; read_section(elf, index, section); ++index) {
    char name[sizeof ".rodata" + 1] = "";
    if (read_at(elf->file, name, sizeof name - 1, names.sh_offset + section->sh_name) &&
        is_same(name, ".rodata")) {
      return true;
    }
  }
  return false;
}

/* From the end, because the runtime is linked in last. */
bool has_constant(const struct ElfFile* elf, const char* text) {
  static char piece[64 << 10];
  const size_t length = length_of(text);
  Elf64_Shdr section = {0};
  if (!find_constants(elf, &section)) return true;
  for (size_t end = section.sh_size; end > length;) {
    const size_t size = end < sizeof piece ? end : sizeof piece;
    if (!read_at(elf->file, piece, size, section.sh_offset + end - size)) return false;
    for (size_t at = 0; at + length <= size; ++at) {
      if (piece[at] == text[0] && after_prefix(&piece[at], text) != NULL) return true;
    }
    end -= size - length;
  }
  return false;
}
