#include "train/optimizer.h"

#include <numbers>

namespace sinew::train {

Optimizer::Optimizer(const Settings& settings, const OptimizerDefaults& defaults) : OptimizerDefaults(defaults) {
  if (warmup_share) {
    decay_steps = settings.decay_steps.value_or(settings.steps);
    warmup_steps = static_cast<Index>(std::ceil(static_cast<double>(decay_steps) * *warmup_share));
  } else if (!settings.decay_steps && settings.steps < decay_steps) {
    const double share = static_cast<double>(settings.steps) / static_cast<double>(decay_steps);
    warmup_steps = static_cast<Index>(static_cast<double>(warmup_steps) * share);
    decay_steps = settings.steps;
  }
  if (settings.learning_rate) final_rate = *settings.learning_rate * (peak_rate > 0 ? final_rate / peak_rate : 0);
  peak_rate = settings.learning_rate.value_or(peak_rate);
  final_rate = settings.final_learning_rate.value_or(final_rate);
  warmup_steps = settings.warmup_steps.value_or(warmup_steps);
  decay_steps = settings.decay_steps.value_or(decay_steps);
  weight_decay = settings.weight_decay.value_or(weight_decay);
  clip = settings.clip.value_or(clip);
}

double Optimizer::rate_at(Index step) const {
  // LeRobot's warm-up starts above 0, and its cosine is counted from step 0.
  const Index lead = warmup_share ? 0 : 1;
  if (step < warmup_steps) {
    return peak_rate * static_cast<double>(step + lead) / static_cast<double>(warmup_steps + lead);
  }
  const Index start = warmup_share ? warmup_steps : 0;
  const double share =
      step >= decay_steps ? 1 : static_cast<double>(step - start) / static_cast<double>(decay_steps - start);
  return std::lerp(final_rate, peak_rate, (1 + std::cos(std::numbers::pi * share)) / 2);
}

}  // namespace sinew::train
