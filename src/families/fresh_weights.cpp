#include "families/fresh_weights.h"

#include "checkpoints/deferred.h"

namespace sinew {

void FreshWeights::add(const std::string& name, Tensor tensor) {
  base_.weights.contains(name) ? base_.weights.replace(name, std::move(tensor))
                               : base_.weights.add(name, {std::move(tensor), file_, name});
}

void FreshWeights::add_random(const std::string& name, const Dims& dims, double deviation) {
  add(name, filled_tensor(dims, 0));
  base_.fresh_weights[name] = deviation;
}

void FreshWeights::add_linear(const std::string& name, const Dims& dims, bool has_bias) {
  const double deviation = 1 / std::sqrt(3 * static_cast<double>(dims[1]));
  add_random(name + ".weight", dims, deviation);
  if (has_bias) add_random(name + ".bias", {dims[0]}, deviation);
}

}  // namespace sinew
