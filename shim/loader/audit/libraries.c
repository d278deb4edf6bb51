#include "shim/loader/audit/libraries.h"

#include "proto/api/libraries/bridge.h"
#include "proto/base/no_libc/system.h"
#include "shim/loader/audit/elf_file.h"

enum { kPathBytes = 320, kNameBytes = 64 };

struct Replacement {
  const char* stem;    /* of the file's name */
  const char* version; /* the soname of the releases that it replaces; null for all */
  const char* file;    /* under lib/rgpu/ */
  enum {
    kAlways,     /* at the first step of the search, where that can be done */
    kOnceFound,  /* when the search has reached the file, whose path it is then told */
    kIfChecking, /* the same, if that file checks the driver: CUDA 11.1 has this soname too */
  } when;
};

#define TENSORRT(stem, major) \
  { stem, stem ".so." #major, "shim/" stem ".so." #major, kAlways }
#define TOOLKIT(stem, major, when) \
  { stem, stem ".so." #major, "libraries/" stem ".so." #major, when }

/* A name without a version that is not on disk gets the first row with its stem. The driver's
 * row is the first of all. */
static const struct Replacement kReplacements[] = {
    {"libcuda", NULL, "shim/libcuda.so.1", kAlways},
    {"libnvidia-ml", NULL, "shim/libnvidia-ml.so.1", kAlways},
    {"libcufile", NULL, "libraries/libcufile.so.0", kAlways},
    {"libcudart", "libcudart.so.13", "runtime/libcudart.so.13", kAlways},
    {"libcudart", "libcudart.so.12", "runtime/libcudart.so.12", kAlways},
    TENSORRT("libnvinfer", 11),
    TENSORRT("libnvinfer", 10),
    TENSORRT("libnvonnxparser", 11),
    TENSORRT("libnvonnxparser", 10),
    TENSORRT("libnvinfer_plugin", 11),
    TENSORRT("libnvinfer_plugin", 10),
    TENSORRT("libnvinfer_lean", 11),
    TENSORRT("libnvinfer_lean", 10),
    TENSORRT("libtensorrt_rtx", 1),
    TENSORRT("libtensorrt_onnxparser_rtx", 1),
    TOOLKIT("libcublas", 13, kOnceFound),
    TOOLKIT("libcublas", 12, kOnceFound),
    TOOLKIT("libcublasLt", 13, kOnceFound),
    TOOLKIT("libcublasLt", 12, kOnceFound),
    TOOLKIT("libcudnn", 9, kOnceFound),
    TOOLKIT("libcufft", 12, kOnceFound),
    TOOLKIT("libcufft", 11, kOnceFound),
    TOOLKIT("libcurand", 10, kIfChecking),
    TOOLKIT("libcusolver", 12, kOnceFound),
    TOOLKIT("libcusolver", 11, kIfChecking),
    TOOLKIT("libcusparse", 12, kOnceFound),
};

/* What the loader searches last, on the common distributions. It does not say which step is its
 * last, so these tell whether a library is on disk at all. */
static const char* const kSystemFolders[] = {
    "/lib64/",
    "/usr/lib64/",
    "/lib/",
    "/usr/lib/",
    "/lib/" RGPU_MULTIARCH "/",
    "/usr/lib/" RGPU_MULTIARCH "/",
};

/* The loader calls under its own lock. */
static char paths[COUNT(kReplacements)][kPathBytes];
static bool is_loaded[COUNT(kReplacements)];
static const struct link_map* first_asker[COUNT(kReplacements)];

/* Of the loader's latest question, if the answer was one of rgpu's libraries. */
static const struct Replacement* chosen;
static char replaced[sizeof((struct rgpuLibraryFile*)NULL)->replaced];

/* For STEM[.TAG|-TAG].so[.NUMBERS], the part from ".so" on; otherwise null. Wheels add the tag.
 * Only a library whose file can be told by its contents may have one. */
static const char* suffix_of(const char* name, const struct Replacement* row) {
  const char* rest = after_prefix(name, row->stem);
  if (rest == NULL || (*rest != '.' && *rest != '-')) return NULL;
  const char* suffix = find_part(rest, ".so");
  if (suffix == NULL || (suffix != rest && row->version == NULL)) return NULL;
  return suffix[3] == '\0' || suffix[3] == '.' ? suffix : NULL;
}

/* Whether the name says that it is this release, or names none. */
static bool is_named(const char* name, const struct Replacement* row) {
  const char* suffix = suffix_of(name, row);
  if (suffix == NULL) return false;
  if (row->version == NULL || is_same(suffix, ".so")) return true;
  const char* rest = after_prefix(suffix, suffix_of(row->version, row));
  return rest != NULL && (*rest == '\0' || *rest == '.');
}

static bool is_on_system_path(const char* name) {
  for (size_t i = 0; i < COUNT(kSystemFolders); ++i) {
    char path[kPathBytes] = "";
    if (append(path, sizeof path, kSystemFolders[i]) && append(path, sizeof path, name) &&
        file_exists(path)) {
      return true;
    }
  }
  return false;
}

/* The other major version of the runtime, if only that one is loaded. */
static const struct Replacement* loaded_rival(const struct Replacement* row) {
  if (!is_same(row->stem, "libcudart") || is_loaded[row - kReplacements]) return NULL;
  for (size_t i = 0; i < COUNT(kReplacements); ++i) {
    if (is_loaded[i] && is_same(kReplacements[i].stem, row->stem)) return &kReplacements[i];
  }
  return NULL;
}

/* A library that has both runtimes' names in it, and has opened one, is finding out which is
 * installed. cudnn-frontend does so, and throws if both open. The one that it was given need not
 * be on disk, so it must not get the second even if that is. */
static bool is_probing(const struct link_map* asker, const struct Replacement* row,
                       const struct Replacement* rival) {
  struct ElfFile elf;
  const char* path = asker->l_name[0] != '\0' ? asker->l_name : "/proc/self/exe";
  if (first_asker[rival - kReplacements] != asker || open_library(&elf, path) != kOpened) {
    return false;
  }
  const bool names_both = has_constant(&elf, row->version) && has_constant(&elf, rival->version);
  close_file(elf.file);
  return names_both;
}

static bool replaces_file(const struct Replacement* row, const char* path, unsigned step,
                          bool must_be_on_disk) {
  const char* name = base_name(path);
  struct ElfFile elf;
  const enum Opened opened = open_library(&elf, path);
  if (opened == kNotLibrary) return false;
  if (opened == kMissing) {
    return !must_be_on_disk && is_named(name, row) &&
           (step == LA_SER_ORIG || (step == LA_SER_DEFAULT && !is_on_system_path(name)));
  }
  char original[kNameBytes];
  read_original_name(&elf, original, sizeof original);
  /* The runtime inside it names the driver's functions. This one came with the check. */
  const bool is_one = is_same(original, row->version) &&
                      (row->when != kIfChecking || has_constant(&elf, "cuMemAllocAsync"));
  close_file(elf.file);
  return is_one;
}

static bool replaces(const struct Replacement* row, const char* name, unsigned step,
                     bool must_be_on_disk) {
  if (suffix_of(base_name(name), row) == NULL) return false;
  if (row->version == NULL) return true;
  /* No other release has this name. Chosen now, the file is loaded under its true path. */
  if (base_name(name) == name && step == LA_SER_ORIG) {
    return row->when == kAlways && !must_be_on_disk && is_same(name, row->version);
  }
  return replaces_file(row, name, step, must_be_on_disk);
}

/* Whether `name` is among the libraries that `asker` is linked with, and not a dlopen's. */
static bool is_linked_with(const struct link_map* asker, const char* name) {
  Elf64_Addr strings = 0;
  for (const Elf64_Dyn* entry = asker->l_ld; entry != NULL && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
  }
  for (const Elf64_Dyn* entry = asker->l_ld; strings != 0 && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED && strings + entry->d_un.d_val == (Elf64_Addr)name) return true;
  }
  return false;
}

void find_replacements_in(const char* folder) {
  for (size_t i = 0; i < COUNT(kReplacements); ++i) {
    if (!append(paths[i], kPathBytes, folder) ||
        !append(paths[i], kPathBytes, kReplacements[i].file)) {
      paths[i][0] = '\0';
    }
  }
}

/* A name that is changed at the first step is forgotten if it leads to a library that is loaded
 * already, and the loader then aborts when it checks that name's symbol versions. A name whose
 * file is changed during the search is kept, so renamed copies are replaced there. */
const char* choose_file(const char* name, unsigned step, const struct link_map* asker) {
  chosen = NULL;
  for (size_t i = 0; i < COUNT(kReplacements); ++i) {
    const struct Replacement* row = &kReplacements[i];
    /* A program may try to open a runtime, but cannot do without one that it is linked with. */
    const struct Replacement* rival = loaded_rival(row);
    if (rival != NULL && is_linked_with(asker, name)) rival = NULL;
    if (rival != NULL && is_same(name, row->version) && is_probing(asker, row, rival)) return NULL;
    if (!replaces(row, name, step, rival != NULL) || !file_exists(paths[i])) continue;
    if (!is_loaded[i]) first_asker[i] = is_linked_with(asker, name) ? NULL : asker;
    const bool would_abort = row->version != NULL && step == LA_SER_ORIG && is_loaded[i] &&
                             base_name(name) != name && is_linked_with(asker, name);
    if (would_abort) return name;
    if (step != LA_SER_ORIG) is_loaded[i] = true;
    replaced[0] = '\0';
    if (append(replaced, sizeof replaced, name)) chosen = row;
    return paths[i];
  }
  return name;
}

/* A file that was changed during the search may keep the path of the one that it replaces. Our
 * libraries have their ELF header at their base. */
static void tell_replaced_path(const struct link_map* map) {
  if (chosen == NULL || chosen->when == kAlways) return;
  if (!is_same(map->l_name, replaced) && !is_same(map->l_name, paths[chosen - kReplacements]))
    return;
  const Elf64_Addr entry = ((const Elf64_Ehdr*)map->l_addr)->e_entry;
  memcpy(((struct rgpuLibraryFile*)(map->l_addr + entry))->replaced, replaced, sizeof replaced);
}

bool is_driver(const struct link_map* map) {
  return paths[0][0] != '\0' && is_same(map->l_name, paths[0]);
}

void note_loaded(const struct link_map* map) {
  tell_replaced_path(map);
  chosen = NULL;
  for (size_t i = 0; i < COUNT(kReplacements); ++i) {
    if (paths[i][0] != '\0' && is_same(map->l_name, paths[i])) is_loaded[i] = true;
  }
}
