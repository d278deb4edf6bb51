add_library(rgpu_shim_parts OBJECT
  driver/call.cpp driver/command.cpp driver/contexts.cpp driver/copies.cpp
  driver/device_memory.cpp driver/devices.cpp driver/entry.cpp driver/events.cpp
  driver/functions.cpp driver/host_functions.cpp driver/loans.cpp driver/modules.cpp
  driver/pinned_memory.cpp driver/pointers.cpp driver/session.cpp driver/streams.cpp
  ${RGPU_GENERATED}/shim_calls.cpp ${RGPU_GENERATED}/shim_exports.cpp)
target_link_libraries(rgpu_shim_parts PUBLIC rgpu_client)

add_library(rgpu_shim_driver SHARED)
target_link_libraries(rgpu_shim_driver PRIVATE rgpu_shim_parts rgpu_common_exports)
rgpu_driver_library(rgpu_shim_driver shim)

add_executable(rgpu-net-perf
  net_perf/link_alone.cpp net_perf/main.cpp net_perf/measure.cpp net_perf/verify.cpp)
target_link_libraries(rgpu-net-perf PRIVATE rgpu_shim_parts rgpu_common_exports)
rgpu_program(rgpu-net-perf ${RGPU_LIB_DIR})
