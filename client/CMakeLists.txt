find_package(CLI11 REQUIRED)

# Goes into the program's process, so it uses no library but the C++ runtime.
add_library(rgpu_client STATIC
  address_space.cpp client.cpp command_stream.cpp connection.cpp counters.cpp dial.cpp
  handle_table.cpp host_work.cpp lease.cpp mirrors.cpp progress.cpp replies.cpp threads.cpp
  transport.cpp)
target_link_libraries(rgpu_client PUBLIC rgpu_links)

add_executable(rgpu
  cli/child.cpp cli/control.cpp cli/environment.cpp cli/link_choice.cpp cli/local_server.cpp
  cli/main.cpp cli/options.cpp cli/stats_file.cpp cli/witness.cpp)
target_link_libraries(rgpu PRIVATE rgpu_client rgpu_control CLI11::CLI11)
rgpu_program(rgpu bin)
