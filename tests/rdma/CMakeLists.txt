# These run beside QEMU and inside it, so tests/rdma/vm takes them from the tree without a sanitizer.
add_executable(mad_loop pvrdma/mad_loop.c)
add_library(loop_verbs SHARED pvrdma/loop_verbs.cpp)
set_target_properties(mad_loop loop_verbs PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/rdma
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/rdma)
