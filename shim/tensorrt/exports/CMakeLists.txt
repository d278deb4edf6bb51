# They are beside libcuda, in the folder that `rgpu run` puts on LD_LIBRARY_PATH.
foreach(major 10 11)
  foreach(name nvinfer nvonnxparser nvinfer_plugin)
    set(library rgpu_${name}_${major})
    add_library(${library} SHARED exports.c)
    target_compile_definitions(${library} PRIVATE MAJOR=${major} LIBRARY_${name})
    target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${library} PRIVATE cuda_headers rgpu_shim_driver)
    set_target_properties(${library} PROPERTIES
      OUTPUT_NAME ${name} SUFFIX .so.${major} SKIP_BUILD_RPATH ON
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/shim)
    install(TARGETS ${library} LIBRARY DESTINATION ${RGPU_LIB_DIR}/shim)
    add_dependencies(rgpu ${library})
  endforeach()
endforeach()
