add_library(null_driver SHARED null_driver.c)
target_compile_options(null_driver PRIVATE -Wno-unused-parameter)
rgpu_test_driver(null_driver bench)

foreach(program proxy_cost scale_cost link_limit delay_relay)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE Threads::Threads)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()
rgpu_cuda_program(proxy_cost)
rgpu_cuda_program(scale_cost)

rgpu_nvcc_object(runtime_cost.o FROM ${CMAKE_CURRENT_SOURCE_DIR}/runtime_cost.cu FLAGS -c -O2)
add_executable(runtime_cost runtime_cost.o)
target_link_libraries(runtime_cost PRIVATE rgpu_runtime_13)
set_target_properties(runtime_cost PROPERTIES
  LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
rgpu_cuda_program(runtime_cost)

add_executable(call_cost call_cost.cpp)
target_include_directories(call_cost SYSTEM PRIVATE ${RGPU_LIBRARY_HEADERS}/13)
target_link_libraries(call_cost PRIVATE rgpu_runtime_13 rgpu_cublas_13 rgpu_cublasLt_13 rgpu_cudnn_9
  rgpu_shim_nvml rgpu_tensorrt ${CMAKE_DL_LIBS})
set_target_properties(call_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
rgpu_cuda_program(call_cost)
