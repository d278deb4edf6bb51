# A thin library of a product in proto/api/tensorrt/product.hpp, with these groups of exports.c's
# functions. It is beside libcuda, in the folder that `rgpu run` puts on LD_LIBRARY_PATH.
function(rgpu_tensorrt_library name major)
  set(library rgpu_${name}_${major})
  add_library(${library} SHARED exports.c)
  target_compile_definitions(${library} PRIVATE STEM="lib${name}" MAJOR=${major} ${ARGN})
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${library} PRIVATE cuda_headers rgpu_shim_driver)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.${major} SKIP_BUILD_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/shim)
  install(TARGETS ${library} LIBRARY DESTINATION ${RGPU_LIB_DIR}/shim)
  add_dependencies(rgpu ${library})
endfunction()

foreach(major 10 11)
  rgpu_tensorrt_library(nvinfer ${major} WITH_RUNTIME WITH_BUILDER)
  rgpu_tensorrt_library(nvonnxparser ${major} WITH_PARSER)
  rgpu_tensorrt_library(nvinfer_plugin ${major} WITH_PLUGINS)
  rgpu_tensorrt_library(nvinfer_lean ${major} WITH_RUNTIME WITH_DISPATCH)
endforeach()
rgpu_tensorrt_library(tensorrt_rtx 1 WITH_RUNTIME WITH_BUILDER)
rgpu_tensorrt_library(tensorrt_onnxparser_rtx 1 WITH_PARSER)
