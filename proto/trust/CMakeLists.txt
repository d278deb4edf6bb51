add_library(rgpu_trust STATIC secrets.cpp tls.cpp tls_stream.cpp token.cpp)
target_link_libraries(rgpu_trust PUBLIC rgpu_proto ${CMAKE_DL_LIBS})

set(OPENSSL_USE_STATIC_LIBS ON)
find_package(OpenSSL 3.0 REQUIRED)
add_library(rgpu-tls MODULE tls_module.cpp)
target_include_directories(rgpu-tls PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rgpu-tls PRIVATE OpenSSL::SSL)
target_link_options(rgpu-tls PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/tls_exports.map
  -Wl,-Bsymbolic -Wl,-z,nodelete -Wl,-z,defs)
set_target_properties(rgpu-tls PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR})
rgpu_static_runtime(rgpu-tls)
install(TARGETS rgpu-tls LIBRARY DESTINATION ${RGPU_LIB_DIR})
