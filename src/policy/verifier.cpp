#include "policy/verifier.h"

#include "backends/registry.h"
#include "policy/action_error.h"
#include "policy/engine.h"
#include "runtime/staged_runner.h"

namespace sinew {
namespace {

constexpr const char* kReferenceTask = "Running in f32";

}  // namespace

Verifier::Verifier(const Checkpoint& checkpoint, std::vector<Case> cases, Recipe recipe, const Options& options,
                   Device& device)
    : checkpoint_(checkpoint),
      cases_(std::move(cases)),
      recipe_(std::move(recipe)),
      options_(options),
      device_(device) {
  const bool is_lowered = recipe_.precision != graph::Precision::f32;
  const std::map<std::string, double> errors = is_lowered ? probe_layers() : std::map<std::string, double>();
  // Probes need a staged runner. If the device serves with another program, the references must come from that one.
  if (!is_lowered || !target_of(options).backend.runs_in_stages) {
    run_reference(*device.load(spec_for({}, kReferenceTask)), [](const SessionCache& /*cache*/) {});
  }
  if (!is_lowered) return;
  for (const Transformer& part : checkpoint.model.transformers) {
    Recipe alone = {recipe_.precision, layers_of(checkpoint.model), recipe_.float_attention};
    std::vector<LayerError> own;
    double squares = 0;
    for (const std::string& layer : layers_of(checkpoint.model, part)) {
      if (!errors.contains(layer)) continue;
      alone.float_layers.erase(layer);
      squares += std::pow(own.emplace_back(LayerError{layer, errors.at(layer)}).error, 2);
    }
    const double error = measure(alone, fmt::format("Trying the {} alone", part.name)).worst();
    parts_.push_back({part.name, error});
    for (LayerError& layer : own) {
      layer.effect = layer.error == 0 ? 0 : finite_or_infinity(error * layer.error / std::sqrt(squares));
      layers_.push_back(layer);
    }
  }
  std::ranges::stable_sort(layers_, std::greater(), [](const LayerError& l) { return std::pair(l.effect, l.error); });
}

RunnerSpec Verifier::spec_for(const Recipe& recipe, const std::string& task) const {
  RunnerSpec spec = runner_spec_for(checkpoint_, recipe, options_);
  // Loading counts as the first half of the task.
  spec.reporter.on_progress = [reporter = spec.reporter, task](const std::string& /*task*/, double fraction) {
    reporter.progress(task, fraction / 2);
  };
  return spec;
}

void Verifier::run_reference(Runner& runner, const std::function<void(const SessionCache&)>& after_first_noise) {
  references_.clear();
  spreads_.clear();
  for (const Case& one : cases_) {
    SessionCache cache;
    std::vector<double>& reference =
        references_.emplace_back(normalized_actions(checkpoint_, runner, {&one.inputs, one.noises[0], &cache}));
    if (!std::ranges::all_of(reference, is_finite_float)) {
      fail_in(checkpoint_.folder, "the actions for observation {} are not finite even in f32", references_.size());
    }
    after_first_noise(cache);
    double variance = 0;
    for (Index i = 1; i < std::ssize(one.noises); ++i) {
      const std::vector<double> other = normalized_actions(checkpoint_, runner, {&one.inputs, one.noises[i], &cache});
      variance += mean_square_difference(other, reference) / 2 / static_cast<double>(one.noises.size() - 1);
      if (i < one.judged) reference.insert(reference.end(), other.begin(), other.end());
    }
    spreads_.push_back(std::sqrt(variance));
    reporter_of(options_).progress(
        kReferenceTask, 0.5 + 0.5 * static_cast<double>(spreads_.size()) / static_cast<double>(cases_.size()));
  }
}

std::map<std::string, double> Verifier::probe_layers() {
  RunnerSpec spec = spec_for(recipe_, kReferenceTask);
  spec.has_probes = true;
  StagedRunner runner(spec, device_.compiler());
  std::map<std::string, std::pair<double, double>> sums_and_rows;
  run_reference(runner, [&](const SessionCache& cache) {
    runner.for_each_probe(cache, [&](const std::string& layer, std::span<const float> squares) {
      auto& [sum, rows] = sums_and_rows[layer];
      for (std::size_t i = 0; i < squares.size(); i += 2, ++rows) {
        sum += squares[i] == 0 ? 0 : squares[i] / squares[i + 1];
      }
    });
  });
  std::map<std::string, double> errors;
  for (const auto& [layer, sums] : sums_and_rows) {
    errors[layer] = finite_or_infinity(std::sqrt(sums.first / sums.second));
  }
  return errors;
}

Verifier::Outcome Verifier::measure(const Recipe& recipe, const std::string& task) {
  const std::unique_ptr<Runner> runner = device_.load(spec_for(recipe, task));
  const Inputs& first = cases_[0].inputs;
  Outcome outcome{.recipe = recipe,
                  .lowered_share = runner->count_flops(first, recipe.precision) / runner->count_flops(first)};
  SessionCache cache;
  for (std::size_t i = 0; i < cases_.size(); ++i) {
    std::vector<double> actions;
    for (const std::vector<float>& noise : std::span(cases_[i].noises).first(cases_[i].judged)) {
      std::ranges::copy(normalized_actions(checkpoint_, *runner, {&cases_[i].inputs, noise, &cache}),
                        std::back_inserter(actions));
    }
    outcome.errors.push_back(rms_error(actions, references_[i]));
    for (std::size_t j = 0; j < actions.size(); ++j) {
      outcome.largest_difference =
          std::max(outcome.largest_difference, finite_or_infinity(std::abs(actions[j] - references_[i][j])));
    }
    reporter_of(options_).progress(task, 0.5 + 0.5 * static_cast<double>(i + 1) / static_cast<double>(cases_.size()));
  }
  return outcome;
}

double Verifier::compare_with(const Checkpoint& reference, std::vector<Inputs> inputs) {
  const std::vector<std::vector<double>> own = references_;
  const auto swap_inputs = [&] {
    for (std::size_t i = 0; i < cases_.size(); ++i) std::swap(cases_[i].inputs, inputs.at(i));
  };
  swap_inputs();
  run_reference(*device_.load(runner_spec_for(reference, {}, options_)), [](const SessionCache& /*cache*/) {});
  swap_inputs();
  double worst = 0;
  for (std::size_t i = 0; i < own.size(); ++i) worst = std::max(worst, rms_error(own[i], references_[i]));
  return worst;
}

Verifier::Outcome Verifier::try_keeping(Index worst_layers) {
  Recipe recipe = recipe_;
  for (const LayerError& layer : std::span(layers_).first(worst_layers)) recipe.float_layers.insert(layer.name);
  return measure(recipe,
                 fmt::format("Trying {} with {} layers in f32", name_of(recipe.precision), recipe.float_layers.size()));
}

Verifier::Outcome Verifier::search(Outcome outcome, double tolerance) {
  const Index all = std::ssize(layers_);
  Index failing = -1;
  Index passing = 0;
  while (outcome.worst() > tolerance && passing < all) {
    failing = std::exchange(passing, std::min(all, std::max<Index>(1, 4 * passing)));
    outcome = try_keeping(passing);
  }
  // Each attempt reloads the weights, so the bisection stops once it is within an eighth of the answer.
  while (passing - failing > std::max<Index>(1, passing / 8)) {
    const Index middle = (failing + passing) / 2;
    Outcome tried = try_keeping(middle);
    (tried.worst() > tolerance ? failing : passing) = middle;
    if (passing == middle) outcome = std::move(tried);
  }
  return outcome;
}

}  // namespace sinew
