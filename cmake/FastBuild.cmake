# What keeps builds short: ccache where it is installed, and unity builds.

find_program(RGPU_CCACHE ccache)
if(RGPU_CCACHE)
  set(CMAKE_C_COMPILER_LAUNCHER ${RGPU_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${RGPU_CCACHE})
endif()

# Compiles each target's C++ files in batches, so that headers are parsed and templates compiled
# once for a batch. A name that is local to a file must therefore be unique in its target.
#
# A batch stays within a folder, so a new file rebuilds no other folder, and within a size that
# compiles in about ten seconds, which is what a change of one line costs.
function(rgpu_unity)
  if(NOT RGPU_UNITY)
    return()
  endif()
  set(most_files 10)
  foreach(target ${ARGN})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    # GCC takes each file of a batch for a header.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
    get_target_property(home ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    foreach(source ${sources})
      get_filename_component(source ${source} ABSOLUTE BASE_DIR ${home})
      cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${source} is_generated)
      if(is_generated)
        continue()
      endif()
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
      cmake_path(GET folder PARENT_PATH folder)
      string(MAKE_C_IDENTIFIER ${folder} folder)
      list(APPEND seen_${target}_${folder} ${source})
      list(LENGTH seen_${target}_${folder} count)
      math(EXPR batch "(${count} - 1) / ${most_files}")
      set_source_files_properties(${source} TARGET_DIRECTORY ${target}
        PROPERTIES UNITY_GROUP ${folder}_${batch})
    endforeach()
  endforeach()
endfunction()
