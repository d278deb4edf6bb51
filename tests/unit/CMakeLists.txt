rgpu_sources(sources .)
set(reports advice.cpp start_up.cpp tally.cpp)
list(TRANSFORM reports PREPEND ${PROJECT_SOURCE_DIR}/client/cli/run/reports/)
add_executable(unit_tests ${sources} ${reports}
  ${PROJECT_SOURCE_DIR}/shim/driver/kernels/narrow_fatbin.cpp)
target_link_libraries(unit_tests PRIVATE rgpu_client rgpu_control rgpu_tensorrt GTest::gtest_main)
target_compile_definitions(unit_tests PRIVATE RGPU_PROGRAMS="${PROJECT_BINARY_DIR}/programs"
  RGPU_TENSORRT_DATA="${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/tensorrt")
add_dependencies(unit_tests test_kernels)
rgpu_unity(unit_tests)
gtest_discover_tests(unit_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 60)
