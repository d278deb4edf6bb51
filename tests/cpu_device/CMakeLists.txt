add_executable(cpu_device_test
  context_test.cpp
  device_runtime_test.cpp
  fault_test.cpp
  graph_test.cpp
  instruction_test.cpp
  kernel_test.cpp
  memory_test.cpp
  module_test.cpp
  stream_test.cpp)
target_link_libraries(cpu_device_test PRIVATE rgpu_cpu_device rgpu_proto GTest::gtest_main)
target_compile_definitions(cpu_device_test PRIVATE RGPU_IMAGE_DIR="${CMAKE_CURRENT_BINARY_DIR}")
rgpu_unity(cpu_device_test)
gtest_discover_tests(cpu_device_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

# Compiles SOURCE into the image NAME with the remaining arguments.
function(cpu_device_image name source)
  add_custom_command(
    OUTPUT ${name}
    COMMAND ${RGPU_NVCC} -std=c++17 -I${PROJECT_SOURCE_DIR} ${ARGN} -o ${name}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source} portable.hpp
    VERBATIM)
  target_sources(cpu_device_test PRIVATE ${name})
endfunction()

cpu_device_image(sm_75.ptx kernels.cu -ptx -arch=compute_75)
cpu_device_image(sm_120.cubin kernels.cu -cubin -arch=sm_120 -lineinfo)
cpu_device_image(debug.ptx kernels.cu -ptx -arch=compute_90 -G)
cpu_device_image(device_runtime.ptx device_runtime.cu -ptx -arch=compute_75 -rdc=true)

set(ptx -gencode arch=compute_75,code=compute_75)
set(sass -gencode arch=compute_90,code=sm_90)
cpu_device_image(plain.fatbin fill.cu -fatbin ${ptx} ${sass} --compress-mode=none)
cpu_device_image(zstd.fatbin fill.cu -fatbin ${ptx} --compress-mode=size)
cpu_device_image(lz4.fatbin fill.cu -fatbin ${ptx} --compress-mode=speed)
cpu_device_image(lineinfo.fatbin fill.cu -fatbin ${sass} -lineinfo)
cpu_device_image(no_ptx.fatbin fill.cu -fatbin ${sass})
cpu_device_image(no_ptx.cubin fill.cu -cubin -arch=sm_120)
