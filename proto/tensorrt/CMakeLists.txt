rgpu_sources(sources .)
add_library(rgpu_tensorrt STATIC ${sources})
target_link_libraries(rgpu_tensorrt PUBLIC rgpu_proto)

# The server reads these as it runs, so a release is added without a rebuild.
file(GLOB data CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.txt *.py tables/*.txt)
list(REMOVE_ITEM data CMakeLists.txt)
foreach(file ${data})
  get_filename_component(folder ${RGPU_LIB_DIR}/tensorrt/${file} DIRECTORY)
  configure_file(${file} ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/tensorrt/${file} COPYONLY)
  install(FILES ${file} DESTINATION ${folder} COMPONENT server)
endforeach()
