/* The loader's audit interface (man rtld-audit), through which a program gets rgpu's libraries
 * however it asks for NVIDIA's. It binds no symbols, so calls cost what they would without it. */

#include <link.h>

#include "proto/base/no_libc/system.h"
#include "shim/loader/audit/libraries.h"
#include "shim/loader/audit/providers.h"
#include "shim/loader/audit/static_tls.h"

#define EXPORTED __attribute__((visibility("default")))

static bool is_starting = true;
static bool is_adding;
static const struct link_map* driver;

/* The folder is that of this module's entry in LD_AUDIT. */
static void find_own_folder(char** environment) {
  char** const variable = find_variable(environment, "LD_AUDIT=");
  const char* list = variable != NULL ? after_prefix(*variable, "LD_AUDIT=") : "";
  const char* end = find_part(list, RGPU_AUDIT_MODULE);
  const char* start = end;
  if (end == NULL) return;
  while (start != list && start[-1] != ':') --start;

  char folder[256] = "";
  if ((size_t)(end - start) >= sizeof folder) return;
  for (size_t i = 0; start + i != end; ++i) folder[i] = start[i];
  find_replacements_in(folder);
}

/* glibc passes these to every initialiser. */
__attribute__((constructor)) static void start(int count, char** arguments, char** environment) {
  (void)count;
  find_own_folder(environment);
  read_tls_setting(arguments, environment);
}

/* Nothing here differs between versions of the interface. */
EXPORTED unsigned la_version(unsigned version) {
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* An object's cookie is its link map. */
EXPORTED char* la_objsearch(const char* name, uintptr_t* cookie, unsigned flag) {
  if (!is_starting && !is_adding && driver != NULL && is_unserved_provider(name, driver)) {
    return NULL;
  }
  return (char*)choose_file(name, flag, (const struct link_map*)*cookie);
}

EXPORTED unsigned la_objopen(struct link_map* map, Lmid_t lmid, uintptr_t* cookie) {
  (void)cookie;
  note_loaded(map);
  if (is_starting && lmid == LM_ID_BASE) {
    make_room_for(map->l_name);
    if (is_driver(map)) driver = map;
  }
  return 0;
}

EXPORTED void la_activity(uintptr_t* cookie, unsigned flag) {
  is_adding = flag != LA_ACT_CONSISTENT;
  if (!is_starting || flag != LA_ACT_CONSISTENT) return;
  /* Only the program has no name. Another list is that of a later audit module. */
  if (((const struct link_map*)*cookie)->l_name[0] != '\0') return;
  is_starting = false;
  restore_tls_setting();
}
