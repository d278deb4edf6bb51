# Finds the generator's Python, the CUDA headers and the compressors. deploy/setup provides them.

find_program(RGPU_PYTHON python3
  HINTS ${PROJECT_BINARY_DIR}/venv/bin ${PROJECT_SOURCE_DIR}/build/venv/bin
  DOC "A Python with the packages of deploy/requirements/build.txt")
execute_process(COMMAND ${RGPU_PYTHON} -c "import clang.cindex, jinja2"
  RESULT_VARIABLE missing ERROR_QUIET)
if(missing)
  set(tried ${RGPU_PYTHON})
  unset(RGPU_PYTHON CACHE)
  message(FATAL_ERROR "${tried} lacks libclang or Jinja2. Run deploy/setup, or name a Python "
    "that has them with -DRGPU_PYTHON=PATH.")
endif()

if(NOT RGPU_CUDA_INCLUDE)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/deploy/find-cuda
    OUTPUT_VARIABLE cuda_home OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE missing)
  if(missing)
    message(FATAL_ERROR "No cuda.h of CUDA 13.0 to 13.2 was found. Run deploy/setup, or name its "
      "folder with -DRGPU_CUDA_INCLUDE=DIR.")
  endif()
  set(RGPU_CUDA_INCLUDE ${cuda_home}/include CACHE PATH "The folder of cuda.h")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${RGPU_CUDA_INCLUDE})

# The archives, because rgpu is carried to hosts that may lack the shared ones.
find_library(RGPU_ZSTD libzstd.a REQUIRED)
find_library(RGPU_LZ4 liblz4.a REQUIRED)
