rgpu_sources(sources driver)
file(GLOB libraries CONFIGURE_DEPENDS libraries/*.cpp tensorrt/*.cpp)
add_library(rgpu_shim_parts OBJECT ${sources} ${libraries}
  ${RGPU_GENERATED}/shim_calls.cpp ${RGPU_GENERATED}/shim_exports.cpp)
target_link_libraries(rgpu_shim_parts PUBLIC rgpu_client rgpu_libraries rgpu_tensorrt ${RGPU_LZ4})

add_library(rgpu_shim_driver SHARED)
target_link_libraries(rgpu_shim_driver PRIVATE rgpu_shim_parts rgpu_common_exports)
rgpu_driver_library(rgpu_shim_driver shim)
target_link_options(rgpu_shim_driver PRIVATE -Wl,--entry=rgpu_is_unserved)

add_executable(rgpu-net-perf
  net_perf/link_alone.cpp net_perf/main.cpp net_perf/measure.cpp net_perf/verify.cpp)
target_link_libraries(rgpu-net-perf PRIVATE rgpu_shim_parts rgpu_common_exports)
rgpu_program(rgpu-net-perf ${RGPU_LIB_DIR})

add_subdirectory(audit)
add_subdirectory(libraries/exports)
add_subdirectory(nvml)
add_subdirectory(python)
add_subdirectory(runtime)
add_subdirectory(smi)
add_subdirectory(tensorrt/exports)
