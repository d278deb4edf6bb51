# Compiler settings, and the layout that the build tree and an installed tree share.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections -fno-semantic-interposition)
# GCC 12 reports overlaps inside std::string that cannot happen (GCC bug 105329).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
if(RGPU_WERROR)
  add_compile_options(-Werror)
endif()
if(RGPU_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -D_GLIBCXX_ASSERTIONS")
  set(CMAKE_C_FLAGS_RELEASE "-O1 -g1")
  string(REPLACE fuzzer fuzzer-no-link,address sanitizers ${RGPU_SANITIZE})
  string(REPLACE address address,undefined sanitizers ${sanitizers})
  add_compile_options(-fsanitize=${sanitizers} -fno-omit-frame-pointer)
  # CUDA's enums take whatever a program gives, and one function takes the place of all that a driver lacks.
  add_compile_options(-fno-sanitize=enum $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>
    -fno-sanitize-recover=undefined)
  # GCC's manual warns that instrumentation makes this one report what cannot happen.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_link_options(-fsanitize=${sanitizers})
endif()

find_package(Threads REQUIRED)

# Programs find their parts relative to themselves (proto/base/install_tree.hpp).
set(RGPU_LIB_DIR lib/rgpu)

# Sets a variable to every C and C++ file in some folders and below them.
function(rgpu_sources variable)
  set(found "")
  foreach(folder ${ARGN})
    get_filename_component(folder ${folder} ABSOLUTE)
    file(GLOB_RECURSE inside CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.cpp)
    list(APPEND found ${inside})
  endforeach()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# Links the C++ runtime into a target, so that it runs beside any other release of that runtime.
function(rgpu_static_runtime target)
  if(NOT RGPU_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endfunction()

# Makes a shared library replace NVIDIA's, as lib/rgpu/FOLDER/libNAME.so.1. It exports
# nothing but what cmake/API_exports.map names.
function(rgpu_replacement_library target folder name api)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/${api}_exports.map)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/${folder}
    LINK_DEPENDS ${exports})
  target_link_options(${target} PRIVATE
    -Wl,--version-script=${exports} -Wl,-Bsymbolic -Wl,-z,nodelete)
  # Clang leaves its sanitizers' runtime to the program.
  if(NOT RGPU_SANITIZE STREQUAL fuzzer)
    target_link_options(${target} PRIVATE -Wl,-z,defs)
  endif()
  rgpu_static_runtime(${target})
  install(TARGETS ${target} LIBRARY DESTINATION ${RGPU_LIB_DIR}/${folder})
endfunction()

function(rgpu_driver_library target folder)
  rgpu_replacement_library(${target} ${folder} cuda driver)
endfunction()

function(rgpu_nvml_library target folder)
  rgpu_replacement_library(${target} ${folder} nvidia-ml nvml)
endfunction()

# Puts a program in this folder of the build tree, and of an installed one.
function(rgpu_program target folder)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  rgpu_static_runtime(${target})
  install(TARGETS ${target} RUNTIME DESTINATION ${folder})
endfunction()

# Gives a target proto/base/no_libc in place of a C library, and nothing that would call one.
function(rgpu_without_libc target)
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/proto/base/no_libc/system.c)
  set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
  target_link_options(${target} PRIVATE -nostdlib -fno-sanitize=all -Wl,-z,defs)
endfunction()
