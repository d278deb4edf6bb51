find_package(CLI11 REQUIRED)

# Goes into the program's process, so it uses no library but the C++ runtime. What call/ and memory/
# need from the shims (call/surfaces.hpp) is missing in `rgpu` and NVML, which use neither.
rgpu_sources(sources call connection memory stats)
add_library(rgpu_client STATIC ${sources} embedded_runtime.cpp loaded_libraries.cpp
  ${RGPU_GENERATED}/shim_calls.cpp)
target_link_libraries(rgpu_client PUBLIC rgpu_links rgpu_trust ${RGPU_LZ4})

rgpu_sources(sources net_perf)
add_executable(rgpu-net-perf ${sources})
target_link_libraries(rgpu-net-perf PRIVATE rgpu_shim_parts rgpu_common_exports nlohmann_json::nlohmann_json)
rgpu_program(rgpu-net-perf ${RGPU_LIB_DIR})

rgpu_sources(sources cli)
add_executable(rgpu ${sources})
# CLI11 is slow to compile, and would make every change in its batch so.
set_source_files_properties(cli/options.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(rgpu PRIVATE rgpu_client rgpu_control CLI11::CLI11)
rgpu_program(rgpu bin)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(enter)
endif()
