# Protocol buffers and JSON, for rgpu and rgpud.

# Linked statically: the programs then start sooner, and run where protobuf is not installed.
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
find_package(nlohmann_json REQUIRED)

# Generates NAME.pb.cc and NAME.pb.h from NAME.proto, which is in this folder or in the one given.
function(rgpu_messages name)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${ARGN})
  add_custom_command(
    OUTPUT ${RGPU_GENERATED}/${name}.pb.cc ${RGPU_GENERATED}/${name}.pb.h
    COMMAND ${CMAKE_COMMAND} -E make_directory ${RGPU_GENERATED}
    COMMAND protobuf::protoc --cpp_out ${RGPU_GENERATED} -I ${folder} ${name}.proto
    DEPENDS ${folder}/${name}.proto
    VERBATIM)
endfunction()
