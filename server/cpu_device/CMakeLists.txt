# The archives, because the library is carried to hosts that may lack the shared ones.
find_library(RGPU_ZSTD libzstd.a REQUIRED)
find_library(RGPU_LZ4 liblz4.a REQUIRED)

add_library(rgpu_cpu_device SHARED
  api_context.cpp
  api_copy.cpp
  api_device.cpp
  api_kernel.cpp
  api_memory.cpp
  api_module.cpp
  api_stream.cpp
  call.cpp
  extract.cpp
  memory.cpp
  queue.cpp
  ptx/block.cpp
  ptx/builder.cpp
  ptx/lexer.cpp
  ptx/link.cpp
  ptx/ops_bits.cpp
  ptx/ops_compare.cpp
  ptx/ops_control.cpp
  ptx/ops_float.cpp
  ptx/ops_integer.cpp
  ptx/ops_memory.cpp
  ptx/ops_move.cpp
  ptx/ops_sync.cpp
  ptx/parser.cpp
  ptx/special_registers.cpp
  ptx/statement.cpp)
set_source_files_properties(ptx/ops_float.cpp PROPERTIES
  COMPILE_OPTIONS "-frounding-math;-ffp-contract=off;-fno-math-errno")
target_link_libraries(rgpu_cpu_device PRIVATE rgpu_stand_in_exports ${RGPU_ZSTD} ${RGPU_LZ4})
rgpu_driver_library(rgpu_cpu_device cpu)
