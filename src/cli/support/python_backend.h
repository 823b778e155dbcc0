// A command that needs PyTorch runs inside the Python that has it, since torch_npu needs an interpreter.
#pragma once

#include "backends/registry.h"
#include "cli/support/arguments.h"

namespace sinew::cli {

/// Returns the back end that runs inside Python.
const BackendEntry& python_backend();
const PythonModule& python_module();

/// Replaces this process with a Python that runs the same command line. It returns at once if that has already
/// happened. `device` may be "all".
void move_into_python(const Invocation& invocation, const std::string& device);
/// Replaces this process with a host in the Python that the module was built for.
[[noreturn]] void become_module_host(std::string_view host, std::vector<std::string> words);

}  // namespace sinew::cli
