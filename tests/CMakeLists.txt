find_package(GTest REQUIRED)
include(GoogleTest)

find_program(RGPU_NVCC nvcc HINTS ${RGPU_CUDA_INCLUDE}/../bin)
if(NOT RGPU_NVCC)
  message(FATAL_ERROR "The tests need nvcc. Run deploy/setup --tests, or pass -DRGPU_TESTS=OFF.")
endif()

# Makes a target a driver library for `rgpud --driver`, in this folder of the build tree.
function(rgpu_test_driver target folder)
  target_link_libraries(${target} PRIVATE rgpu_default_exports)
  target_link_options(${target} PRIVATE -Wl,-Bsymbolic
    -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/driver_exports.map)
  rgpu_static_runtime(${target})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

# Makes a target an ordinary CUDA program: it needs libcuda.so.1, and does not know where that is.
function(rgpu_cuda_program target)
  target_link_libraries(${target} PRIVATE cuda_headers rgpu_shim_driver)
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
endfunction()

# Has nvcc make an object file with PTX and code for sm_75, in the current folder of the build tree.
function(rgpu_nvcc_object name)
  cmake_parse_arguments(PARSE_ARGV 1 nvcc "" "" "FROM;FLAGS;DEPENDS")
  add_custom_command(
    OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}
    COMMAND ${RGPU_NVCC} -arch=sm_75 -Xcompiler -fPIC ${nvcc_FLAGS} ${nvcc_FROM} -o ${name}
    DEPENDS ${nvcc_FROM} ${nvcc_DEPENDS}
    VERBATIM)
endfunction()

add_subdirectory(bench)
add_subdirectory(containers)
add_subdirectory(cpu_device)
add_subdirectory(fuzz)
add_subdirectory(libraries)
add_subdirectory(link)
add_subdirectory(programs)
add_subdirectory(programs/runtime)
add_subdirectory(rdma)
add_subdirectory(spies)
add_subdirectory(tensorrt/double)
add_subdirectory(tensorrt/plugin)
add_subdirectory(unit)
add_subdirectory(wire)
