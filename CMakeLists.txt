cmake_minimum_required(VERSION 3.22)
project(rgpu VERSION 0.1.0 LANGUAGES C CXX)

option(RGPU_TESTS "Build the tests and the benchmark" ON)
option(RGPU_WERROR "Treat compiler warnings as errors" OFF)
set(RGPU_SANITIZE "" CACHE STRING "A sanitizer to build with: address or thread")

include(cmake/Settings.cmake)
include(cmake/Tools.cmake)
include(cmake/Messages.cmake)

add_subdirectory(proto)
add_subdirectory(client)
add_subdirectory(shim)
add_subdirectory(server)
include(cmake/Coverage.cmake)
include(cmake/Deploy.cmake)
rgpu_precompile(rgpu_proto rgpu_links rgpu_client rgpu_shim_parts rgpu_shim_nvml rgpu_runtime_common
  rgpu_tensorrt rgpu_worker_parts rgpu_cpu_device rgpu_pool rgpu rgpud)

if(RGPU_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
