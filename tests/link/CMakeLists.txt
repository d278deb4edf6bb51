# The cases that need an RDMA device are run in the guests, by tests/rdma.
add_executable(link_tests
  backlog_test.cpp channel_test.cpp links.cpp region_test.cpp ports_test.cpp resumption_test.cpp
  shm_test.cpp watched_memory_test.cpp)
target_link_libraries(link_tests PRIVATE rgpu_links GTest::gtest_main)
set_target_properties(link_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
rgpu_unity(link_tests)
gtest_discover_tests(link_tests TEST_FILTER -*/verbs_* NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 60)
