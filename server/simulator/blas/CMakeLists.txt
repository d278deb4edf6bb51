# The CPU device's cuBLAS and cuBLASLt, in one library for each CUDA release. OpenBLAS is opened at
# run time.
add_library(rgpu_cpu_blas OBJECT
  blas.cpp handle.cpp lt_descriptors.cpp lt_matmul.cpp multiply.cpp ../device/ptx/narrow.cpp)
target_include_directories(rgpu_cpu_blas SYSTEM PRIVATE ${RGPU_LIBRARY_HEADERS}/13)
target_link_libraries(rgpu_cpu_blas PUBLIC rgpu_libraries)

set(exports ${PROJECT_SOURCE_DIR}/cmake/blas_exports.map)
foreach(major 12 13)
  set(library rgpu_cpu_blas_${major})
  add_library(${library} MODULE versions.c)
  target_include_directories(${library} SYSTEM PRIVATE ${RGPU_LIBRARY_HEADERS}/${major})
  target_link_libraries(${library} PRIVATE rgpu_cpu_blas rgpu_cpu_device ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME cpu-blas SUFFIX .so.${major} SKIP_BUILD_RPATH ON LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/cpu)
  target_link_options(${library} PRIVATE -Wl,--version-script=${exports} -Wl,-Bsymbolic -Wl,-z,defs)
  rgpu_static_runtime(${library})
  install(TARGETS ${library} LIBRARY DESTINATION ${RGPU_LIB_DIR}/cpu)
endforeach()
