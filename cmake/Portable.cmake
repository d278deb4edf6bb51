# Links all that is installed with glibc 2.17, so that it runs on any distribution since 2014. The
# code is compiled as usual, and so the tests run the very files that deploy/package ships.

set(sysroot ${PROJECT_SOURCE_DIR}/build/portable/x86_64-conda-linux-gnu/sysroot)
set(fallbacks ${PROJECT_SOURCE_DIR}/proto/base/old_glibc/old_glibc.c)

# Later headers and archives ask for functions that have no fallback yet.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE own_libc ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" own_libc "${own_libc}")
if(NOT RGPU_PORTABLE OR RGPU_SANITIZE OR NOT EXISTS ${sysroot} OR own_libc VERSION_GREATER 2.36
   OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

add_library(rgpu_old_glibc OBJECT ${fallbacks})
set_target_properties(rgpu_old_glibc PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_definitions(rgpu_old_glibc PRIVATE _GNU_SOURCE)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fallbacks})
file(STRINGS ${fallbacks} wraps REGEX "^FALLBACK")
list(TRANSFORM wraps REPLACE "^[^,]+, ([a-z_]+),.*" "-Wl,--wrap=\\1")
target_link_options(rgpu_old_glibc INTERFACE ${wraps}
  --sysroot=${sysroot} -B${sysroot}/usr/lib64 -L${sysroot}/usr/lib64 -L${sysroot}/lib64 -Wl,-z,defs)
# In that release threads and dlopen are libraries of their own.
target_link_libraries(rgpu_old_glibc INTERFACE -Wl,--push-state,--no-as-needed,-lpthread,-ldl,--pop-state)

function(rgpu_link_portably folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} LINK_OPTIONS)
    if(type MATCHES "EXECUTABLE|SHARED|MODULE" AND NOT -nostdlib IN_LIST options)
      target_link_libraries(${target} PRIVATE rgpu_old_glibc)
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner ${folders})
    rgpu_link_portably(${inner})
  endforeach()
endfunction()

rgpu_link_portably(${PROJECT_SOURCE_DIR})
