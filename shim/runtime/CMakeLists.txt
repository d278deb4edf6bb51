# libcudart.so.12 and libcudart.so.13. versioned/ and the generated exports are compiled against
# each version's headers. The rest uses only what is the same in both, and is compiled once.

find_path(RGPU_CUDA12 cuda_runtime/include/cuda_runtime_api.h
  PATHS ${PROJECT_BINARY_DIR}/cuda12/nvidia ${PROJECT_SOURCE_DIR}/build/cuda12/nvidia
  NO_DEFAULT_PATH DOC "The nvidia/ folder of the package in deploy/requirements/cuda12.txt")
if(NOT RGPU_CUDA12 OR NOT EXISTS ${RGPU_CUDA_INCLUDE}/crt/host_defines.h)
  message(FATAL_ERROR "The runtime headers of CUDA 12 or 13 are missing. Run deploy/setup.")
endif()
# 12's package lacks crt/host_defines.h, which holds only macros. 13's serves, and saves fetching
# the whole compiler of 12.
set(include_12 ${RGPU_CUDA12}/cuda_runtime/include ${RGPU_CUDA_INCLUDE})
set(include_13 ${RGPU_CUDA_INCLUDE})

set(proto ${PROJECT_SOURCE_DIR}/proto)
file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${proto}/generator/runtime/*.py ${proto}/generator/runtime/*.j2)
file(GLOB tables CONFIGURE_DEPENDS ${proto}/api/runtime/*)
file(GLOB common CONFIGURE_DEPENDS *.cpp)
rgpu_sources(versioned versioned)
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include
  OUTPUT_VARIABLE compiler_include OUTPUT_STRIP_TRAILING_WHITESPACE)

add_library(rgpu_runtime_common OBJECT ${common})
target_link_libraries(rgpu_runtime_common PRIVATE runtime_headers_13)

foreach(major 12 13)
  set(out ${RGPU_GENERATED}/runtime/${major})
  add_custom_command(
    OUTPUT ${out}/by_hand.hpp ${out}/exports.cpp ${out}/exports.map
    COMMAND ${RGPU_PYTHON} -B -m generator.runtime --major ${major} --out ${out}
            --include ${include_${major}} ${compiler_include}
    WORKING_DIRECTORY ${proto}
    DEPENDS ${inputs} ${proto}/generator/libclang.py ${tables}
    COMMENT "Generating the exports of libcudart.so.${major}"
    VERBATIM)
  add_custom_target(rgpu_generate_runtime_${major} DEPENDS ${out}/exports.cpp)

  add_library(runtime_headers_${major} INTERFACE)
  target_include_directories(runtime_headers_${major} SYSTEM INTERFACE ${include_${major}})
  target_include_directories(runtime_headers_${major} INTERFACE ${PROJECT_SOURCE_DIR} ${out})
  add_dependencies(runtime_headers_${major} rgpu_generate_runtime_${major})

  add_library(rgpu_runtime_versioned_${major} OBJECT ${versioned} ${out}/exports.cpp)
  target_link_libraries(rgpu_runtime_versioned_${major} PRIVATE runtime_headers_${major})

  set(library rgpu_runtime_${major})
  add_library(${library} SHARED
    $<TARGET_OBJECTS:rgpu_runtime_common> $<TARGET_OBJECTS:rgpu_runtime_versioned_${major}>)
  target_link_libraries(${library} PRIVATE rgpu_proto rgpu_shim_driver)
  # No search path: the library runs on whichever libcuda.so.1 the process has.
  set_target_properties(${library} PROPERTIES
    PREFIX lib OUTPUT_NAME cudart SUFFIX .so.${major} SKIP_BUILD_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/runtime
    LINK_DEPENDS ${out}/exports.map)
  target_link_options(${library} PRIVATE -Wl,--version-script=${out}/exports.map
    -Wl,--no-undefined-version -Wl,-Bsymbolic -Wl,-z,nodelete -Wl,-z,defs)
  rgpu_static_runtime(${library})
  install(TARGETS ${library} LIBRARY DESTINATION ${RGPU_LIB_DIR}/runtime)
endforeach()
