# What a spy does not define is found in the library behind it.
find_library(RGPU_VERBS_LIBRARY ibverbs REQUIRED)
foreach(spy spy_driver spy_verbs)
  add_library(${spy} SHARED ${spy}.c)
  target_compile_definitions(${spy} PRIVATE _GNU_SOURCE)
  target_link_options(${spy} PRIVATE -Wl,--no-as-needed)
  target_link_libraries(${spy} PRIVATE cuda_headers ${CMAKE_DL_LIBS})
  set_target_properties(${spy} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
endforeach()
target_link_libraries(spy_driver PRIVATE rgpu_cpu_device)
target_link_libraries(spy_verbs PRIVATE ${RGPU_VERBS_LIBRARY})

# One file stands for cuBLAS and all the other libraries.
add_library(spy_library MODULE spy_library.c)
list(TRANSFORM RGPU_LIBRARY_FILES REPLACE "^lib(.+)\\.so.+" "rgpu_exports_\\1" OUTPUT_VARIABLE exports)
list(REMOVE_DUPLICATES exports)
target_link_libraries(spy_library PRIVATE ${exports})
target_link_options(spy_library PRIVATE -Wl,-Bsymbolic)
set_target_properties(spy_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

add_library(spy_nvml SHARED spy_nvml.c)
target_compile_definitions(spy_nvml PRIVATE _GNU_SOURCE)
target_link_libraries(spy_nvml PRIVATE rgpu_cpu_nvml ${CMAKE_DL_LIBS})
set_target_properties(spy_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
