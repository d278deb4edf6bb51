find_package(Boost 1.74 CONFIG REQUIRED)
# The archive, so that a client need not have it installed.
find_library(RGPU_YAML NAMES libyaml-cpp.a yaml-cpp REQUIRED)

rgpu_messages(control)
rgpu_sources(sources .)
add_library(rgpu_control STATIC ${sources} ${RGPU_GENERATED}/control.pb.cc)
target_compile_definitions(rgpu_control PUBLIC RGPU_RELEASE="${PROJECT_VERSION}")
target_link_libraries(rgpu_control PUBLIC rgpu_trust protobuf::libprotobuf-lite nlohmann_json::nlohmann_json
  PRIVATE Boost::headers ${RGPU_YAML})
# ThreadSanitizer cannot compile fences, and Asio's own mutex orders all that threads post.
set_source_files_properties(loop.cpp PROPERTIES COMPILE_DEFINITIONS BOOST_ASIO_DISABLE_FENCED_BLOCK)
