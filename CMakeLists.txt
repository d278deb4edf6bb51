cmake_minimum_required(VERSION 3.22)
project(rgpu VERSION 0.1.0 LANGUAGES C CXX)

option(RGPU_TESTS "Build the tests and the benchmark" ON)
option(RGPU_WERROR "Treat compiler warnings as errors" OFF)
option(RGPU_PORTABLE "Link with glibc 2.17, if deploy/setup has fetched it" ON)
option(RGPU_UNITY "Compile several files at a time, which is faster" ON)
set(RGPU_SANITIZE "" CACHE STRING "A sanitizer to build with: address, thread or fuzzer")

include(cmake/Settings.cmake)
include(cmake/FastBuild.cmake)
include(cmake/Tools.cmake)
include(cmake/Messages.cmake)
include(cmake/WireDigest.cmake)

# deploy/package installs the client and the server apart, each with what is common.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME common)
add_subdirectory(proto)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
add_subdirectory(server)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
add_subdirectory(client)
add_subdirectory(shim)
include(cmake/Coverage.cmake)
include(cmake/Deploy.cmake)
include(cmake/Portable.cmake)
rgpu_unity(rgpu_proto rgpu_links rgpu_trust rgpu_control rgpu_libraries rgpu_tensorrt
  rgpu_client rgpu rgpu_shim_parts rgpu_shim_nvml rgpu_runtime_common rgpu-net-perf nvidia-smi
  rgpu_server_files rgpu_worker_parts rgpu_pool rgpu_daemon_parts rgpu_cpu_device rgpu_cpu_blas rgpu_cpu_nvml)

if(RGPU_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
