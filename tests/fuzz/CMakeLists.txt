# With libFuzzer under RGPU_SANITIZE=fuzzer; otherwise each only replays the files that it is given.
# They lie in bin/, from where rgpud's code finds its worker.
function(rgpu_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;LIBRARIES")
  add_executable(fuzz_${name} ${name}.cpp ${fuzzer_SOURCES})
  target_link_libraries(fuzz_${name} PRIVATE ${fuzzer_LIBRARIES})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(RGPU_SANITIZE STREQUAL fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_replay)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
    set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 120)
  endif()
endfunction()

add_library(fuzz_replay OBJECT replay.cpp)
rgpu_fuzzer(configuration LIBRARIES rgpu_daemon_parts SOURCES ${PROJECT_SOURCE_DIR}/client/cli/pool/servers.cpp)
rgpu_fuzzer(frames LIBRARIES rgpu_worker_parts)
rgpu_fuzzer(handshake LIBRARIES rgpu_daemon_parts)
rgpu_fuzzer(images LIBRARIES rgpu_proto rgpu_cpu_device
  SOURCES ${PROJECT_SOURCE_DIR}/shim/driver/kernels/narrow_fatbin.cpp)
add_dependencies(fuzz_frames rgpu_cpu_device)
add_dependencies(fuzz_handshake rgpu-worker rgpu_cpu_device)
