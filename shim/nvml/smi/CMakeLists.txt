# It has a folder to itself, which `rgpu run` puts on PATH.
rgpu_sources(sources .)
add_executable(nvidia-smi ${sources})
target_link_libraries(nvidia-smi PRIVATE rgpu_control)
rgpu_program(nvidia-smi ${RGPU_LIB_DIR}/tools)
add_dependencies(nvidia-smi rgpu_shim_nvml)
add_dependencies(rgpu nvidia-smi)
