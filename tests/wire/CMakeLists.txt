# Apart from the tests, which see cuda.h as a program does, and not as rgpu's own code does.
add_library(wire_fixture OBJECT
  in_process_server.cpp mock_device.cpp mock_driver.cpp fixture.cpp ${RGPU_GENERATED}/mock_driver.cpp
  ${PROJECT_SOURCE_DIR}/client/cli/run/reports/report_file.cpp)
target_link_libraries(wire_fixture PUBLIC rgpu_client rgpu_worker_parts GTest::gtest_main)
target_compile_definitions(wire_fixture PRIVATE __CUDA_API_VERSION_INTERNAL=)
# This is how the fixture reads the shim's lines. A sanitizer's report still reaches stderr.
target_link_options(wire_fixture INTERFACE -Wl,--wrap=writev)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(wire_tests ${sources})
target_compile_definitions(wire_tests PRIVATE CUDA_ENABLE_DEPRECATED)
target_link_libraries(wire_tests PRIVATE wire_fixture rgpu_shim_parts rgpu_common_exports)
rgpu_unity(wire_tests)
gtest_discover_tests(wire_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
