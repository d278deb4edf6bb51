/* Which of rgpu's libraries replaces the one that a program asks for. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* `folder` is lib/rgpu/ of this installation, with the slash. */
void find_replacements_in(const char* folder);

/* The file to open at one step of the loader's search: `name` itself if it is not replaced, and
 * null if the search is to fail. */
const char* choose_file(const char* name, unsigned step, const struct link_map* asker);

/* Whether this is rgpu's libcuda. */
bool is_driver(const struct link_map* map);

/* Notes that a file has been loaded. */
void note_loaded(const struct link_map* map);
