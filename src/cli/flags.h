#pragma once

#include <CLI/CLI.hpp>
#include <charconv>

#include "base/error.h"
#include "cli/commands.h"

namespace sinew::cli {

constexpr int kComparisonFailed = 1;

/// CLI11 on its own would read 010 as eight, and wrap a negative seed around.
template <class Number, class Target>
CLI::Option* add_number(CLI::App& command, const std::string& flag, Target& target, Number lowest, Number highest,
                        const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    Number number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || !(number >= lowest && number <= highest)) {
      fail("{} must be a {}number from {} to {}, but is {:?}", flag, std::is_integral_v<Number> ? "whole " : "", lowest,
           highest, text);
    }
    target = number;
  };
  return command.add_option_function<std::string>(flag, parse, help)->type_name(std::is_integral_v<Number> ? "N" : "X");
}

inline CLI::Option* add_path(CLI::App& command, const std::string& flag, std::string& path, const std::string& type,
                             const std::string& help) {
  const auto not_empty = [](const std::string& text) { return std::string(text.empty() ? "it is empty" : ""); };
  return command.add_option(flag, path, help)->type_name(type)->check(not_empty);
}

/// In training_flags.cpp.
void add_dataset_flags(CLI::App& infer_command, Arguments& arguments);
void add_training_commands(CLI::App& app, Arguments& arguments, int& status);

/// In simulation_flags.cpp.
void add_eval_flags(CLI::App& command, Arguments& arguments);
void add_record(CLI::App& dataset_command, Arguments& arguments);

/// In inspection_flags.cpp.
void add_inspection_commands(CLI::App& app, Arguments& arguments, int& status);

/// In profiling_flags.cpp.
void add_profiling_flags(CLI::App& command, Arguments& arguments);
void add_dump_flags(CLI::App& command, Arguments& arguments);

}  // namespace sinew::cli
