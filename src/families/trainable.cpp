#include "families/trainable.h"

namespace sinew {

std::optional<float> Trainable::initial_value(const std::string& weight, const Dims& dims) const {
  if (dims.size() > 1) return std::nullopt;
  return weight.ends_with(".weight") || weight.ends_with(".running_var") ? 1 : 0;
}

Tensor padded_actions(const std::vector<std::vector<double>>& actions, Index rows, Index columns) {
  std::vector<float> padded(rows * columns);
  for (Index row = 0; row < std::ssize(actions); ++row) {
    std::ranges::transform(actions[row], &padded[row * columns], to_float);
  }
  return {{rows, columns}, padded};
}

}  // namespace sinew
