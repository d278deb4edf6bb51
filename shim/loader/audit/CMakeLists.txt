# It has no C library. One that it linked would be loaded a second time into every process, and might
# be of another release than the program's loader.
rgpu_sources(sources .)
add_library(rgpu_audit MODULE ${sources})
set_target_properties(rgpu_audit PROPERTIES
  OUTPUT_NAME rgpu-audit
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR})
rgpu_without_libc(rgpu_audit)
target_compile_definitions(rgpu_audit PRIVATE
  RGPU_AUDIT_MODULE="$<TARGET_FILE_NAME:rgpu_audit>"
  RGPU_MULTIARCH="${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
install(TARGETS rgpu_audit LIBRARY DESTINATION ${RGPU_LIB_DIR})
add_dependencies(rgpu rgpu_audit)

# The names that a linker looks for. `rgpu run` puts this folder on LIBRARY_PATH.
set(link_folder ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/link)
file(MAKE_DIRECTORY ${link_folder})
foreach(library shim/libcuda.so.1 shim/libnvidia-ml.so.1 runtime/libcudart.so.13)
  string(REGEX MATCH "lib.*\\.so" name ${library})
  file(CREATE_LINK ../${library} ${link_folder}/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${link_folder} DESTINATION ${RGPU_LIB_DIR})
