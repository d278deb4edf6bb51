# The test double of TensorRT's libraries. tests/support/tensorrt.py lays it out as a release.
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
rgpu_nvcc_object(kernels.ptx FROM ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu FLAGS -ptx)
add_library(tensorrt_double OBJECT builder.cpp context.cpp engine.cpp exports.cpp network.cpp
  object.cpp onnx.cpp onnx_runtime.cpp plan.cpp plugins.cpp ${kernels})
target_link_libraries(tensorrt_double PUBLIC rgpu_tensorrt cuda_headers)
# It is quicker to compile so, and the CPU device does its arithmetic.
target_compile_options(tensorrt_double PRIVATE -O0)
rgpu_unity(tensorrt_double)
set(tables ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/tensorrt/tables)
set_source_files_properties(object.cpp PROPERTIES OBJECT_DEPENDS ${kernels}
  COMPILE_DEFINITIONS "RGPU_DOUBLE_KERNELS=\"${kernels}\";RGPU_DOUBLE_TABLES=\"${tables}\"")

add_custom_target(tensorrt_doubles)
foreach(major 10 11)
  set(core double_nvinfer_${major})
  add_library(${core} SHARED)
  target_link_libraries(${core} PRIVATE tensorrt_double rgpu_shim_driver ${CMAKE_DL_LIBS})
  target_link_options(${core} PRIVATE -Wl,-Bsymbolic -Wl,-z,nodelete
    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  rgpu_static_runtime(${core})
  foreach(name nvinfer nvonnxparser nvinfer_plugin double_shift double_offset)
    set(target double_${name}_${major})
    if(NOT name STREQUAL nvinfer)
      add_library(${target} SHARED ${name}.c)
      target_link_libraries(${target} PRIVATE ${core})
    endif()
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${major}
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs/double
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
    add_dependencies(tensorrt_doubles ${target})
  endforeach()
endforeach()
