# Derives the wire protocol's identity (proto/wire/build_id.hpp) from the files that define it.
#
# Whole folders are taken, so that a new table or layout counts without a change here. Whatever a
# process and its worker must agree on belongs in one of them. The control messages do not count,
# since they only gain fields; nor do TensorRT's tables, which the worker sends to the client.
function(rgpu_wire_digest source)
  set(top ${PROJECT_SOURCE_DIR}/proto)
  set(patterns *.h *.hpp *.cpp *.txt *.py *.j2)
  list(TRANSFORM patterns PREPEND ${top}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${top} ${patterns})
  list(FILTER files INCLUDE REGEX
    "^(wire|generator|api/(driver|libraries|nvml|tensorrt))/|^link/(.*/layout|channel|resumption|set_up)\\.")
  list(FILTER files EXCLUDE REGEX
    "CMakeLists|^generator/(runtime/|coverage)|^api/driver/exports/|^api/tensorrt/(tables/|probe/|.*\\.py$)")
  list(TRANSFORM files PREPEND ${top}/ OUTPUT_VARIABLE paths)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${RGPU_PYTHON} -B -m generator.wire_digest --release ${PROJECT_VERSION} --out ${source} ${files}
    WORKING_DIRECTORY ${top}
    DEPENDS ${paths}
    COMMENT "Deriving the wire's identity"
    VERBATIM)
endfunction()
