rgpu_sources(sources .)
add_library(rgpu_cpu_device SHARED ${sources})
set_source_files_properties(ptx/ops/float.cpp PROPERTIES
  COMPILE_OPTIONS "-frounding-math;-ffp-contract=off;-fno-math-errno")
target_link_libraries(rgpu_cpu_device PRIVATE rgpu_default_exports rgpu_file_exchange ${RGPU_ZSTD} ${RGPU_LZ4})
rgpu_driver_library(rgpu_cpu_device cpu)
