find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

add_library(rgpu_file_exchange STATIC common/file_exchange.cpp)
target_link_libraries(rgpu_file_exchange PUBLIC rgpu_proto)

add_subdirectory(simulator/blas)
add_subdirectory(simulator/device)
add_subdirectory(simulator/nvml)

# spdlog and its fmt are compiled in, so that a server needs neither installed.
add_library(rgpu_log STATIC common/log.cpp)
target_compile_definitions(rgpu_log PRIVATE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
target_link_libraries(rgpu_log PUBLIC rgpu_proto PRIVATE spdlog::spdlog_header_only)

add_library(rgpu_server_files STATIC common/places.cpp store/family.cpp store/search.cpp)
target_link_libraries(rgpu_server_files PUBLIC rgpu_proto)

rgpu_sources(sources worker)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(rgpu_worker_parts STATIC ${sources} ${RGPU_GENERATED}/worker_calls.cpp)
target_link_libraries(rgpu_worker_parts PUBLIC rgpu_tensorrt rgpu_links rgpu_log rgpu_file_exchange ${CMAKE_DL_LIBS})
target_link_libraries(rgpu_worker_parts PUBLIC rgpu_libraries rgpu_server_files rgpu_trust ${RGPU_LZ4})
add_dependencies(rgpu_worker_parts rgpu_generate_nvml)

add_executable(rgpu-worker worker/main.cpp)
target_link_libraries(rgpu-worker PRIVATE rgpu_worker_parts)
rgpu_program(rgpu-worker ${RGPU_LIB_DIR})

rgpu_messages(state state)
rgpu_sources(state_sources state)
rgpu_sources(sources pool)
add_library(rgpu_pool STATIC ${state_sources} ${sources} ${RGPU_GENERATED}/state.pb.cc)
target_link_libraries(rgpu_pool PUBLIC rgpu_control rgpu_log rgpu_server_files)

rgpu_sources(sources daemon)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(rgpu_daemon_parts STATIC ${sources}
  store/commands.cpp store/source.cpp store/store_writer.cpp store/tables.cpp
  store/wheel.cpp)
# CLI11 is slow to compile, and would make every change in its batch so.
set_source_files_properties(daemon/cli/options.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# For wheels. The archive, so that a server need not have it installed.
find_library(RGPU_ZLIB libz.a REQUIRED)
target_link_libraries(rgpu_daemon_parts PUBLIC ${RGPU_ZLIB} rgpu_pool rgpu_links PRIVATE CLI11::CLI11)
add_executable(rgpud daemon/main.cpp)
target_link_libraries(rgpud PRIVATE rgpu_daemon_parts)
rgpu_program(rgpud bin)
