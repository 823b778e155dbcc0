#pragma once

#include <stdexcept>

#define SINEW_API __attribute__((visibility("default")))

namespace sinew {

/// Bad input: a file, an option or an observation. The message names it and the cause.
class SINEW_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace sinew
