add_executable(unit_tests
  address_test.cpp client_state_test.cpp footprint_test.cpp image_test.cpp)
target_link_libraries(unit_tests PRIVATE rgpu_client GTest::gtest_main)
target_compile_definitions(unit_tests PRIVATE RGPU_PROGRAMS="${PROJECT_BINARY_DIR}/programs")
add_dependencies(unit_tests test_kernels)
gtest_discover_tests(unit_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 60)
