add_executable(unit_tests
  address_test.cpp client_state_test.cpp elf_test.cpp footprint_test.cpp image_test.cpp narrow_fatbin_test.cpp
  number_test.cpp pool_words_test.cpp sha256_test.cpp tensorrt_test.cpp snapshot_test.cpp changes_test.cpp
  word_stores_test.cpp ${PROJECT_SOURCE_DIR}/shim/driver/kernels/narrow_fatbin.cpp)
target_link_libraries(unit_tests PRIVATE rgpu_client rgpu_control rgpu_tensorrt GTest::gtest_main)
target_compile_definitions(unit_tests PRIVATE RGPU_PROGRAMS="${PROJECT_BINARY_DIR}/programs"
  RGPU_TENSORRT_DATA="${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/tensorrt")
add_dependencies(unit_tests test_kernels)
rgpu_unity(unit_tests)
gtest_discover_tests(unit_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 60)
