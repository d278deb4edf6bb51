# It is loaded before the C library, so it has none, and nothing that would call one.
rgpu_sources(sources .)
add_library(rgpu_audit MODULE ${sources})
set_target_properties(rgpu_audit PROPERTIES
  OUTPUT_NAME rgpu-audit
  C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR})
target_include_directories(rgpu_audit PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(rgpu_audit PRIVATE _GNU_SOURCE
  RGPU_AUDIT_MODULE="$<TARGET_FILE_NAME:rgpu_audit>"
  RGPU_MULTIARCH="${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
target_compile_options(rgpu_audit PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(rgpu_audit PRIVATE -nostdlib -fno-sanitize=all -Wl,-z,defs)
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
