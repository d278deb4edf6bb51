# The tests link it themselves, with the old root's libraries. This is for the linter.
add_library(old_program OBJECT EXCLUDE_FROM_ALL old_program.c)
