# No search path: a worker has loaded the CPU device by the time that it loads this.
rgpu_sources(sources .)
add_library(rgpu_cpu_nvml SHARED ${sources})
target_link_libraries(rgpu_cpu_nvml PRIVATE rgpu_proto rgpu_cpu_device)
set_target_properties(rgpu_cpu_nvml PROPERTIES SKIP_BUILD_RPATH ON)
rgpu_nvml_library(rgpu_cpu_nvml cpu)
