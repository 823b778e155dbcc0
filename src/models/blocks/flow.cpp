#include "models/blocks/flow.h"

#include <cmath>
#include <numbers>

#include "models/blocks/guidance.h"

namespace sinew::models {

std::pair<Value, Value> embed_actions_and_time(const Scope& w, Value actions, Value time, const Flow& flow) {
  const Value x = linear(w / "action_in_proj", actions);
  if (x.cols() % 2 != 0) w.refuse("action_in_proj.weight", "must have an even number of rows");
  std::vector<double> frequencies;
  for (Index i = 0, count = x.cols() / 2; i < count; ++i) {
    const double fraction = static_cast<double>(i) / static_cast<double>(std::max<Index>(1, count - 1));
    const double period = flow.min_period * std::pow(flow.max_period / flow.min_period, fraction);
    frequencies.push_back(2 * std::numbers::pi / period);
  }
  return {x, sinusoid(time, std::move(frequencies))};
}

Value add_time_to_actions(const Scope& w, Value actions, Value time) {
  const Value hidden = silu(linear(w / "action_time_mlp_in", graph::join_columns({actions, time})));
  return linear(w / "action_time_mlp_out", hidden, actions.cols());
}

Value denoise(Value noise, const Flow& flow, const std::function<Value(Value, Condition)>& velocity) {
  graph::Builder& g = *noise.builder;
  const Guidance guided(noise, flow.steps);
  const Value pinned = flow.pins_actions ? g.input(kPinnedInput, noise.rows(), 1, DType::i32) : Value();
  const auto pin = [&](Value x) {
    const auto either = [&](float if_free, float if_pinned) {
      return gather(g.constant({{2, 1}, {if_free, if_pinned}}), pinned);
    };
    return pinned ? x * either(1, 0) + guided.previous() * either(0, 1) : x;
  };

  const double dt = -1 / static_cast<double>(flow.steps);
  float sum = 1;
  Value actions = noise;
  for (Index step = 0; step < flow.steps; ++step, sum += static_cast<float>(dt)) {
    const float time = flow.sums_time ? sum : static_cast<float>(1 + static_cast<double>(step) * dt);
    const Value times = g.constant(pinned ? Tensor({2, 1}, {time, 0}) : Tensor({1}, {time}));
    actions = pin(actions);
    const Value free = velocity(actions, {times, pinned});
    actions = actions + guided(actions, free, step, -time) * static_cast<float>(dt);
  }
  return pin(actions);
}

Value flow_loss(Value noise, const Flow& flow, Index action_dim,
                const std::function<Value(Value, Condition)>& velocity) {
  graph::Builder& g = *noise.builder;
  Value time = g.input(kTimeInput, {1}, 1);
  const Value actions = g.input(kActionsInput, noise.rows(), noise.cols());
  Condition condition{time};
  if (flow.pins_actions) {
    condition = {graph::join_rows({time, time * 0}), g.input(kPinnedInput, noise.rows(), 1, DType::i32)};
    time = gather(condition.rows, condition.choices);
  }
  const Value noisy = noise * time + actions * (1 - time);
  const Value error = columns(velocity(noisy, condition) + (actions - noise), 0, action_dim);
  const Value squared = error * error;
  return (flow.masks_loss ? squared * g.input(kCountedInput, noise.rows(), 1) : squared).named("squared_errors");
}

}  // namespace sinew::models
