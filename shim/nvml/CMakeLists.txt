set(proto ${PROJECT_SOURCE_DIR}/proto)
set(generated ${RGPU_GENERATED}/nvml_queries.hpp ${RGPU_GENERATED}/nvml_exports.cpp)
file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${proto}/generator/nvml/*.py ${proto}/generator/nvml/*.j2)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${RGPU_PYTHON} -B -m generator.nvml --out ${RGPU_GENERATED}
  WORKING_DIRECTORY ${proto}
  DEPENDS ${inputs} ${proto}/generator/render.py ${proto}/api/nvml/nvml.txt
  COMMENT "Generating NVML's exports"
  VERBATIM)
add_custom_target(rgpu_generate_nvml DEPENDS ${generated})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rgpu_shim_nvml SHARED ${sources} ${RGPU_GENERATED}/nvml_exports.cpp)
add_dependencies(rgpu_shim_nvml rgpu_generate_nvml)
target_link_libraries(rgpu_shim_nvml PRIVATE rgpu_client)
rgpu_nvml_library(rgpu_shim_nvml shim)
