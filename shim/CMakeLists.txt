add_library(rgpu_shim_driver SHARED
  driver/call.cpp driver/command.cpp driver/contexts.cpp driver/copies.cpp
  driver/device_memory.cpp driver/devices.cpp driver/entry.cpp driver/events.cpp
  driver/functions.cpp driver/host_functions.cpp driver/modules.cpp driver/pinned_memory.cpp
  driver/pointers.cpp driver/session.cpp driver/streams.cpp
  ${RGPU_GENERATED}/shim_calls.cpp ${RGPU_GENERATED}/shim_exports.cpp)
target_link_libraries(rgpu_shim_driver PRIVATE rgpu_client rgpu_common_exports)
rgpu_driver_library(rgpu_shim_driver shim)
