# A plugin library such as users write. Its folder is none that a server looks in.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs/plugin)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN)
include_directories(${PROJECT_SOURCE_DIR})

add_library(anchor_sum SHARED anchor_sum.cpp)

function(anchors_library name runtime)
  add_library(${name} SHARED anchors.cpp)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE anchor_sum cuda_headers rgpu_shim_driver rgpu_${runtime})
endfunction()

foreach(major 10 11)
  anchors_library(anchors_${major} nvinfer_${major} MAJOR=${major} REGISTERS_ITSELF)
  anchors_library(listed_anchors_${major} nvinfer_${major} MAJOR=${major})
  add_executable(linked_with_anchors_${major} linked.cpp)
  target_compile_definitions(linked_with_anchors_${major} PRIVATE MAJOR=${major})
  target_link_libraries(linked_with_anchors_${major} PRIVATE
    -Wl,--no-as-needed anchors_${major} rgpu_nvinfer_${major} rgpu_shim_driver)
endforeach()
anchors_library(lean_anchors_10 nvinfer_lean_10 MAJOR=10 REGISTERS_ITSELF)
