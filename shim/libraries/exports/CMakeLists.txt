# They have a folder of their own, which is on no search path: a soname alone does not say whether
# a library is one that rgpu replaces.
set(out ${RGPU_GENERATED}/libraries)
foreach(file ${RGPU_LIBRARY_FILES})
  string(REGEX MATCH "^lib(.+)\\.so\\.(.+)$" whole ${file})
  set(stem ${CMAKE_MATCH_1})
  set(major ${CMAKE_MATCH_2})
  if(NOT TARGET rgpu_exports_${stem})
    add_library(rgpu_exports_${stem} OBJECT ${out}/${stem}/exports.c)
    set_source_files_properties(${out}/${stem}/exports.c PROPERTIES GENERATED ON)
    target_include_directories(rgpu_exports_${stem} PUBLIC ${PROJECT_SOURCE_DIR})
    add_dependencies(rgpu_exports_${stem} rgpu_generate_libraries)
  endif()

  set(library rgpu_${stem}_${major})
  add_library(${library} SHARED forward.c)
  target_compile_definitions(${library} PRIVATE MAJOR=${major} SONAME="${file}")
  target_link_libraries(${library} PRIVATE rgpu_exports_${stem} cuda_headers rgpu_shim_driver)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME ${stem} SUFFIX .so.${major} SKIP_BUILD_RPATH ON LINK_DEPENDS ${out}/${file}.map
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/libraries)
  target_link_options(${library} PRIVATE -Wl,--version-script=${out}/${file}.map
    -Wl,--entry=rgpu_file -Wl,-z,nodelete -Wl,-z,defs)
  install(TARGETS ${library} LIBRARY DESTINATION ${RGPU_LIB_DIR}/libraries)
  add_dependencies(rgpu ${library})
endforeach()

add_library(rgpu_cufile SHARED cufile.c)
set_target_properties(rgpu_cufile PROPERTIES OUTPUT_NAME cufile SUFFIX .so.0 SKIP_BUILD_RPATH ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/libraries)
install(TARGETS rgpu_cufile LIBRARY DESTINATION ${RGPU_LIB_DIR}/libraries)
add_dependencies(rgpu rgpu_cufile)
