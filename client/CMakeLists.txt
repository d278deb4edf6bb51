find_package(CLI11 REQUIRED)

# Goes into the program's process, so it uses no library but the C++ runtime.
add_library(rgpu_client STATIC
  address_space.cpp client.cpp command_stream.cpp connection.cpp costs.cpp dial.cpp
  embedded_runtime.cpp handle_table.cpp host_work.cpp lease.cpp mender.cpp mirrors.cpp progress.cpp
  replies.cpp threads.cpp transport.cpp)
target_link_libraries(rgpu_client PUBLIC rgpu_links rgpu_trust)

rgpu_sources(sources cli)
add_executable(rgpu ${sources})
# CLI11 is slow to compile, and would make every change in its batch so.
set_source_files_properties(cli/options.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(rgpu PRIVATE rgpu_client rgpu_control CLI11::CLI11)
rgpu_program(rgpu bin)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(enter)
endif()
