#include "families/optimizer_defaults.h"

namespace sinew {

void OptimizerDefaults::read(const Json& config) {
  constexpr Index kMostSteps = 1'000'000'000;
  for (const auto& [key, number] : {std::pair("optimizer_lr", &peak_rate),
                                    {"scheduler_decay_lr", &final_rate},
                                    {"optimizer_eps", &epsilon},
                                    {"optimizer_weight_decay", &weight_decay},
                                    {"optimizer_grad_clip_norm", &clip}}) {
    *number = config.number_or(key, *number);
    if (*number < 0) config[key].refuse("must not be negative");
  }
  warmup_steps = config.integer_or("scheduler_warmup_steps", warmup_steps, 0, kMostSteps);
  decay_steps = config.integer_or("scheduler_decay_steps", decay_steps, 1, kMostSteps);
  if (const auto given = config.find("optimizer_betas")) {
    const std::vector<double> both = given->numbers();
    if (both.size() != 2 || std::ranges::min(both) < 0 || std::ranges::max(both) >= 1) {
      given->refuse("must be two numbers from 0 to below 1");
    }
    betas = {both[0], both[1]};
  }
}

}  // namespace sinew
