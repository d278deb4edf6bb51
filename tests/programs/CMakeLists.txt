set(programs ${PROJECT_BINARY_DIR}/programs)

# The CPU device finds PTX in a cubin only if that has line information.
set(images)
foreach(image ptx fatbin sm_75.cubin sm_80.cubin sm_90.cubin sm_100.cubin sm_120.cubin)
  if(image MATCHES "(.*)\\.cubin")
    set(flags -cubin -lineinfo -arch=${CMAKE_MATCH_1})
  else()
    set(flags -${image} -arch=compute_75)
  endif()
  add_custom_command(
    OUTPUT ${programs}/kernels.${image}
    COMMAND ${RGPU_NVCC} ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${programs}/kernels.${image}
    DEPENDS kernels.cu
    VERBATIM)
  list(APPEND images ${programs}/kernels.${image})
endforeach()
add_custom_target(test_kernels ALL DEPENDS ${images})

# portable_cases runs on any driver; remote_cases only through rgpu.
add_executable(portable_cases harness.c
  portable/devices.c portable/memory.c portable/modules.c portable/random.c
  portable/streams.c portable/threads.c)
add_executable(remote_cases harness.c remote/faults.c remote/loans.c remote/steps.c)
foreach(program portable_cases remote_cases)
  rgpu_cuda_program(${program})
  target_compile_definitions(${program} PRIVATE CUDA_ENABLE_DEPRECATED)
  target_link_libraries(${program} PRIVATE Threads::Threads)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${programs})
endforeach()

# It has no refusals either: what it does not define is missing.
add_library(old_driver SHARED old_driver.c ../bench/null_driver.c)
target_compile_options(old_driver PRIVATE -Wno-unused-parameter)
target_compile_definitions(old_driver PRIVATE
  cuDriverGetVersion=hidden_version cuModuleLoadData=hidden_load
  cuFuncGetParamInfo=hidden_parameters cuStreamWriteValue32_v2=hidden_write)
target_link_libraries(old_driver PRIVATE cuda_headers)
set_target_properties(old_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${programs})
