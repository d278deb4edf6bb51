add_library(rgpu_proto STATIC image.cpp say.cpp)
target_include_directories(rgpu_proto PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rgpu_proto PUBLIC cuda_headers Threads::Threads)
