set(RGPU_GENERATED ${PROJECT_BINARY_DIR}/generated CACHE INTERNAL "")

file(GLOB templates CONFIGURE_DEPENDS generator/templates/*.j2)
file(GLOB area_templates CONFIGURE_DEPENDS generator/templates/area/*.j2)
file(GLOB areas CONFIGURE_DEPENDS api/driver/tables/*.txt)
list(FILTER areas EXCLUDE REGEX "/driver.txt$")
file(GLOB generator_inputs CONFIGURE_DEPENDS
  generator/*.py api/driver/*.txt api/driver/tables/* api/driver/driver_api.hpp wire/handle_kind.hpp)
list(APPEND templates ${area_templates})
list(TRANSFORM templates REPLACE "^.*/(.*)\\.j2$" "${RGPU_GENERATED}/\\1" OUTPUT_VARIABLE generated)
foreach(area ${areas})
  get_filename_component(area ${area} NAME_WE)
  list(TRANSFORM area_templates REPLACE "^.*/(.*)\\.j2$" "${RGPU_GENERATED}/${area}/\\1"
    OUTPUT_VARIABLE headers)
  list(APPEND generated ${headers})
endforeach()
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include
  OUTPUT_VARIABLE compiler_include OUTPUT_STRIP_TRAILING_WHITESPACE)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${RGPU_PYTHON} -B -m generator --cuda-include ${RGPU_CUDA_INCLUDE}
          --compiler-include ${compiler_include} --out ${RGPU_GENERATED}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${templates} ${generator_inputs} ${RGPU_CUDA_INCLUDE}/cuda.h
  COMMENT "Generating both ends of the wire"
  VERBATIM)
add_custom_target(rgpu_generate DEPENDS ${generated})

file(GLOB sources CONFIGURE_DEPENDS
  api/*.cpp api/driver/*.cpp base/*.cpp link/*.cpp link/tcp/*.cpp wire/*.cpp wire/mirrors/*.cpp)
rgpu_wire_digest(${RGPU_GENERATED}/this_build.cpp)
add_library(rgpu_proto STATIC ${sources} ${RGPU_GENERATED}/errors.cpp ${RGPU_GENERATED}/this_build.cpp)
add_dependencies(rgpu_proto rgpu_generate)
target_include_directories(rgpu_proto PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_link_libraries(rgpu_proto PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})

# libibverbs is opened at run time, so only its header is needed.
find_path(RGPU_VERBS_INCLUDE infiniband/verbs.h REQUIRED)
rgpu_sources(sources link/shm link/verbs)
add_library(rgpu_links STATIC ${sources})
target_include_directories(rgpu_links SYSTEM PUBLIC ${RGPU_VERBS_INCLUDE})
target_link_libraries(rgpu_links PUBLIC rgpu_trust ${CMAKE_DL_LIBS})

# What every library that replaces libcuda exports.
add_library(rgpu_common_exports OBJECT
  api/driver/exports/common.cpp ${RGPU_GENERATED}/refusals.cpp ${RGPU_GENERATED}/variants.cpp)
target_link_libraries(rgpu_common_exports PUBLIC rgpu_proto)

# The same, with a default for each served name, for the CPU device and the tests' drivers.
add_library(rgpu_default_exports OBJECT ${RGPU_GENERATED}/default_exports.cpp)
target_link_libraries(rgpu_default_exports PUBLIC rgpu_proto
  INTERFACE $<TARGET_OBJECTS:rgpu_common_exports>)
add_dependencies(rgpu_default_exports rgpu_common_exports)

add_subdirectory(api/libraries)
add_subdirectory(api/tensorrt)
add_subdirectory(control)
add_subdirectory(trust)
