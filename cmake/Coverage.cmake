# The two reports that `rgpu coverage` prints, made from the tables.

set(folder ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR})
set(reports ${folder}/coverage.txt ${folder}/coverage.json)
file(GLOB_RECURSE inputs CONFIGURE_DEPENDS proto/generator/*.py proto/api/*.txt)
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include
  OUTPUT_VARIABLE compiler_include OUTPUT_STRIP_TRAILING_WHITESPACE)
add_custom_command(
  OUTPUT ${reports}
  COMMAND ${RGPU_PYTHON} -B -m generator.coverage --cuda-include ${RGPU_CUDA_INCLUDE}
          --cuda12-include ${RGPU_CUDA12}/cuda_runtime/include
          --compiler-include ${compiler_include} --out ${folder}
          --libraries ${RGPU_GENERATED}/libraries/functions.json
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/proto
  DEPENDS ${inputs} rgpu_generate_libraries
  COMMENT "Counting what is served"
  VERBATIM)
add_custom_target(rgpu_coverage ALL DEPENDS ${reports})
install(FILES ${reports} DESTINATION ${RGPU_LIB_DIR})
