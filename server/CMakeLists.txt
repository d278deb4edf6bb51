find_package(Boost 1.74 CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

add_subdirectory(cpu_device)

# spdlog and its fmt are compiled in, so that a server needs neither installed.
add_library(rgpu_log STATIC log.cpp)
target_compile_definitions(rgpu_log PRIVATE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
target_link_libraries(rgpu_log PUBLIC rgpu_proto PRIVATE spdlog::spdlog_header_only)

add_library(rgpu_worker_parts STATIC
  worker/accept.cpp worker/downloads.cpp worker/driver.cpp worker/gpu_direct.cpp worker/handles.cpp
  worker/host_calls.cpp worker/inbox.cpp worker/link.cpp worker/mapped_loans.cpp worker/request.cpp
  worker/scheduler.cpp worker/staging.cpp
  worker/calls/contexts.cpp worker/calls/copies.cpp worker/calls/launches.cpp
  worker/calls/link_tests.cpp worker/calls/loans.cpp worker/calls/modules.cpp
  worker/calls/pointers.cpp worker/calls/process.cpp worker/calls/staged.cpp
  worker/calls/verbs_loans.cpp
  ${RGPU_GENERATED}/worker_calls.cpp)
target_link_libraries(rgpu_worker_parts PUBLIC rgpu_links rgpu_log ${CMAKE_DL_LIBS})

add_executable(rgpu-worker worker/main.cpp)
target_link_libraries(rgpu-worker PRIVATE rgpu_worker_parts)
rgpu_program(rgpu-worker ${RGPU_LIB_DIR})

add_executable(rgpud
  daemon/backend.cpp daemon/leases.cpp daemon/listeners.cpp daemon/main.cpp daemon/options.cpp
  daemon/peer.cpp daemon/server.cpp)
target_link_libraries(rgpud PRIVATE rgpu_control rgpu_links rgpu_log Boost::headers CLI11::CLI11)
# The daemon has one thread, and ThreadSanitizer cannot compile fences.
target_compile_definitions(rgpud PRIVATE BOOST_ASIO_DISABLE_FENCED_BLOCK)
rgpu_program(rgpud bin)
