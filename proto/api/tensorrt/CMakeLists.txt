file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rgpu_tensorrt STATIC ${sources})
target_link_libraries(rgpu_tensorrt PUBLIC rgpu_proto)

# The server reads these as it runs, so a release is added without a rebuild.
file(GLOB data CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.txt *.py probe/*.py probe/*.txt)
list(REMOVE_ITEM data CMakeLists.txt table_changes.py)
foreach(source ${data} ../../generator/__init__.py ../../generator/libclang.py)
  string(REPLACE ../../ "" file ${source})
  get_filename_component(folder ${RGPU_LIB_DIR}/tensorrt/${file} DIRECTORY)
  configure_file(${source} ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/tensorrt/${file} COPYONLY)
  install(FILES ${source} DESTINATION ${folder} COMPONENT server)
endforeach()

file(GLOB changes CONFIGURE_DEPENDS tables/*/*.txt)
set(out ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/tensorrt/tables)
list(TRANSFORM changes REPLACE "^.*/(.*)$" "${out}/\\1" OUTPUT_VARIABLE tables)
add_custom_command(
  OUTPUT ${tables}
  COMMAND ${RGPU_PYTHON} -B table_changes.py expand ${out}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${changes} table_changes.py table_file.py
  COMMENT "Expanding TensorRT's tables"
  VERBATIM)
add_custom_target(rgpu_tensorrt_tables DEPENDS ${tables})
add_dependencies(rgpu_tensorrt rgpu_tensorrt_tables)
install(FILES ${tables} DESTINATION ${RGPU_LIB_DIR}/tensorrt/tables COMPONENT server)

add_library(rgpu_recorder MODULE probe/recorder.cpp)
target_link_libraries(rgpu_recorder PRIVATE rgpu_tensorrt)
target_link_options(rgpu_recorder PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(rgpu_recorder PROPERTIES OUTPUT_NAME recorder
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/tensorrt/probe)
rgpu_static_runtime(rgpu_recorder)
install(TARGETS rgpu_recorder LIBRARY DESTINATION ${RGPU_LIB_DIR}/tensorrt/probe COMPONENT server)
