// Messages from code that runs inside someone else's process: one line each, on stderr only.
#pragma once

#include <string_view>

namespace rgpu {

// Writes "rgpu: MESSAGE" in one system call. A closed pipe raises no SIGPIPE. A token in the
// message is left out.
void say(std::string_view message) noexcept;

// As say(), but only the first time that this process gives this message.
void say_once(std::string_view message) noexcept;

}  // namespace rgpu
