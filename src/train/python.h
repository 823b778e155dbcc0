#pragma once

namespace sinew::train {

/// Calls a method of the host's Learner or Profiler, in JSON. The answer is valid until the next call.
using Python = const char* (*)(const char* request);

}  // namespace sinew::train
