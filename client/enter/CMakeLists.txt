# It runs in images whose C library is not yet known, so it has none.
add_executable(rgpu-enter enter.c)
rgpu_without_libc(rgpu-enter)
target_link_options(rgpu-enter PRIVATE -static)
rgpu_program(rgpu-enter ${RGPU_LIB_DIR})
add_dependencies(rgpu rgpu-enter)
