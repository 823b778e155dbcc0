#include "train/optimizer.h"

#include <numbers>

namespace sinew::train {

Optimizer::Optimizer(const Settings& settings, const std::optional<Json>& config) {
  constexpr Index kMostSteps = 1'000'000'000;
  if (config) {
    for (const auto& [key, number] : {std::pair("optimizer_lr", &peak_rate),
                                      {"scheduler_decay_lr", &final_rate},
                                      {"optimizer_eps", &epsilon},
                                      {"optimizer_weight_decay", &weight_decay},
                                      {"optimizer_grad_clip_norm", &clip}}) {
      *number = config->number_or(key, *number);
      if (*number < 0) (*config)[key].refuse("must not be negative");
    }
    warmup_steps = config->integer_or("scheduler_warmup_steps", warmup_steps, 0, kMostSteps);
    decay_steps = config->integer_or("scheduler_decay_steps", decay_steps, 1, kMostSteps);
    if (const auto given = config->find("optimizer_betas")) {
      const std::vector<double> both = given->numbers();
      if (both.size() != 2 || std::ranges::min(both) < 0 || std::ranges::max(both) >= 1) {
        given->refuse("must be two numbers from 0 to below 1");
      }
      betas = {both[0], both[1]};
    }
  }
  if (!settings.decay_steps && settings.steps < decay_steps) {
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
  if (step < warmup_steps) return peak_rate * static_cast<double>(step + 1) / static_cast<double>(warmup_steps + 1);
  const double share = static_cast<double>(std::min(step, decay_steps)) / static_cast<double>(decay_steps);
  return std::lerp(final_rate, peak_rate, (1 + std::cos(std::numbers::pi * share)) / 2);
}

}  // namespace sinew::train
