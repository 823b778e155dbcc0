// Running other programs. A remedy is for one that cannot be run.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace sinew {

/// An exit status is this and the signal's number, for a program that a signal ended.
constexpr int kBySignal = 128;

/// In place of this process.
[[noreturn]] void become(std::vector<std::string> words, std::string_view remedy);
/// A `variable`, as NAME=VALUE, is added to the environment.
pid_t spawn(std::vector<std::string> words, std::string_view remedy, std::string variable = "");
/// Gives the exit status. With WNOWAIT its number stays ours, so that a signal for it can reach no other process.
int wait_for(pid_t child, int flags = 0);

}  // namespace sinew
