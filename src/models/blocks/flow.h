// Flow matching as π0 defines it, and SmolVLA after it: time runs from 1, which is noise, to 0.
#pragma once

#include <functional>

#include "models/blocks/decoder.h"

namespace sinew::models {

struct Flow {
  Index steps = 10;
  double min_period = 4e-3;
  double max_period = 4;
  /// Each step's time is a running sum in float32. Its rounding changes the time embedding at the shortest period.
  bool sums_time = false;
  /// A model that was trained for real-time chunking continues from given actions, which it sees at time 0.
  bool pins_actions = false;
  /// The loss leaves some actions out, such as those past the end of an episode.
  bool masks_loss = false;
};

/// The keys and values that the actions attend to, with their rotary embedding.
struct EncodedObservation {
  KvCache cache;
  Rotary rotary;
};

/// Projects the actions to the expert's width, and returns them with the sinusoidal embedding of the time.
std::pair<Value, Value> embed_actions_and_time(const Scope& w, Value actions, Value time, const Flow& flow);

/// Mixes the time's embedding into each action's.
Value add_time_to_actions(const Scope& w, Value actions, Value time);

/// Integrates `velocity(actions, time)` with Euler's method, under the guidance of real-time chunking.
Value denoise(Value noise, const Flow& flow, const std::function<Value(Value, Condition)>& velocity);

/// Returns the squared error of `velocity` in each of the robot's dimensions. It adds the inputs for the time and for
/// the recorded actions, which are normalised and padded.
Value flow_loss(Value noise, const Flow& flow, Index action_dim,
                const std::function<Value(Value, Condition)>& velocity);

}  // namespace sinew::models
