#pragma once

#include "checkpoints/checkpoint.h"
#include "runtime/device.h"

namespace sinew {

/// Returns the limit on a precision's error that applies unless the user sets another.
constexpr double default_tolerance(graph::Precision precision) {
  return precision == graph::Precision::int8 ? 0.02 : 0.01;
}

/// Compares a lower precision with float32. Errors and spreads are root mean squares over a chunk's normalised actions.
/// They come from the program that the device serves with. Only one set of weights is loaded at a time.
class Verifier {
 public:
  struct Case {
    Inputs inputs;
    std::vector<std::vector<float>> noises;  ///< Measuring the spread takes at least two noises.
    Index judged;                            ///< The error is measured on this many of the noises.
  };

  struct Outcome {
    Recipe recipe;
    std::vector<double> errors;  ///< A case's error is infinite if its actions are not finite.
    double largest_difference = 0;
    double lowered_share = 0;  ///< This share of the first case's FLOPs runs in the lower precision.

    double worst() const { return std::ranges::max(errors); }
  };

  struct PartError {
    std::string_view name;
    double error;  ///< The error is the worst case's, with only this transformer in the lower precision.
  };

  struct LayerError {
    std::string name;
    double error;   ///< The error is relative to the L2 norm of each output row, given an exact input.
    double effect;  ///< A transformer's error is shared among its layers in proportion to their own errors.
  };

  /// Runs the cases in float32. Every recipe that is tried later keeps this one's layers in float32.
  Verifier(const Checkpoint& checkpoint, std::vector<Case> cases, Recipe recipe, const Options& options,
           Device& device);

  /// Returns, for each case, the standard deviation of the float32 actions from one noise to another.
  const std::vector<double>& spreads() const { return spreads_; }
  const std::vector<PartError>& parts() const { return parts_; }
  /// Returns the layers that the recipe lowers and that the actions depend on, starting with the greatest effect.
  const std::vector<LayerError>& layers() const { return layers_; }

  /// Makes `reference` in float32 what later outcomes are compared with. `inputs` are the cases' inputs for it. The
  /// errors of the parts and the layers still show the effect of the precision alone. Returns the worst error
  /// that the checkpoint has even in float32.
  double compare_with(const Checkpoint& reference, std::vector<Inputs> inputs);
  /// Measures the error with the first `worst_layers` of `layers()` in float32 too.
  Outcome try_keeping(Index worst_layers);
  /// Starting from the outcome that keeps no layer, finds about the fewest layers that meet the tolerance.
  Outcome search(Outcome outcome, double tolerance);

 private:
  RunnerSpec spec_for(const Recipe& recipe, const std::string& task) const;
  /// Sets the references and the spreads. `after_first_noise` sees the cache of each case's first call.
  void run_reference(Runner& runner, const std::function<void(const SessionCache&)>& after_first_noise);
  /// Runs the cases in float32, and returns the error that each layer would add by itself.
  std::map<std::string, double> probe_layers();
  Outcome measure(const Recipe& recipe, const std::string& task);

  const Checkpoint& checkpoint_;
  std::vector<Case> cases_;
  Recipe recipe_;
  const Options& options_;
  Device& device_;
  std::vector<std::vector<double>> references_;  ///< Holds each case's float32 actions for its judged noises.
  std::vector<double> spreads_;
  std::vector<PartError> parts_;
  std::vector<LayerError> layers_;
};

}  // namespace sinew
