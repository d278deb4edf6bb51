# Its test links it with the genuine cuDNN, which the build does not have.
add_library(override_shapes STATIC override_shapes.cpp)
target_include_directories(override_shapes SYSTEM PRIVATE ${RGPU_LIBRARY_HEADERS}/13)
target_link_libraries(override_shapes PRIVATE cuda_headers)
set_target_properties(override_shapes PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
