# The description of cuBLAS, cuDNN and the other C libraries, which both ends follow.

find_path(RGPU_LIBRARY_HEADERS 13/cublas_v2.h
  PATHS ${PROJECT_BINARY_DIR}/library-headers ${PROJECT_SOURCE_DIR}/build/library-headers
  NO_DEFAULT_PATH DOC "The folder that deploy/fetch_library_headers.py has filled")
if(NOT RGPU_LIBRARY_HEADERS)
  message(FATAL_ERROR "The headers of cuBLAS and the other libraries are missing. Run deploy/setup.")
endif()

# The stems and the sonames are those of the tables' first lines.
set(out ${RGPU_GENERATED}/libraries)
set(generated ${out}/interface.cpp ${out}/functions.json)
set(files "")
file(GLOB tables CONFIGURE_DEPENDS tables/*.txt)
foreach(table ${tables})
  file(STRINGS ${table} lines REGEX "^(library|sonames) ")
  string(REGEX REPLACE "^library [^ ]+ [^ ]+ ([^ ]+) .*" "\\1" stem "${lines}")
  string(REGEX MATCHALL ":[0-9]+" majors "${lines}")
  list(REMOVE_DUPLICATES majors)
  list(TRANSFORM majors REPLACE ":" "lib${stem}.so.")
  list(APPEND files ${majors})
  list(TRANSFORM majors REPLACE ".+" "${out}/\\0.map")
  list(APPEND generated ${majors} ${out}/${stem}/exports.c)
endforeach()
set(RGPU_LIBRARY_FILES ${files} CACHE INTERNAL "")

file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ../../generator/libraries/*.py ../../generator/libraries/*.j2)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${RGPU_PYTHON} -B -m generator.libraries --headers ${RGPU_LIBRARY_HEADERS}
          --include ${RGPU_CUDA_INCLUDE} ${compiler_include} --out ${out}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/proto
  DEPENDS ${inputs} ../../generator/libclang.py ${tables} ${RGPU_LIBRARY_HEADERS}/requirements.txt
  COMMENT "Describing cuBLAS, cuDNN and the other libraries"
  VERBATIM)
add_custom_target(rgpu_generate_libraries DEPENDS ${generated})

add_library(rgpu_libraries STATIC invoke.cpp values.cpp ${out}/interface.cpp)
add_dependencies(rgpu_libraries rgpu_generate_libraries)
target_link_libraries(rgpu_libraries PUBLIC rgpu_proto)
