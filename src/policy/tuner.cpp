#include "policy/tuner.h"

#include "backends/registry.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "policy/action_error.h"
#include "policy/engine.h"
#include "policy/options.h"

namespace sinew {
namespace {

using graph::Precision;

/// One loading of the weights, on which each set of cameras is tried.
struct Program {
  Precision precision;
  Index steps;
  std::vector<std::vector<std::string>> ignored_cameras;
};

class Tuner {
 public:
  Tuner(const Checkpoint& reference, const TuningJob& job)
      : reference_(reference), job_(job), reporter_(reporter_of(job.options)), device_(open_device(job.options)) {}

  std::vector<TunedSetting> run() {
    const std::vector<Program> programs = plan();
    for (const Program& program : programs) total_ += std::ssize(program.ignored_cameras);
    std::set<Precision> unsupported;
    for (const Program& program : programs) {
      if (unsupported.contains(program.precision)) continue;
      try {
        try_program(program);
      } catch (const UnsupportedPrecision& error) {
        if (has_fixed_precision()) throw;
        reporter_.warn(fmt::format("{} is left out: {}", name_of(program.precision), error.what()));
        unsupported.insert(program.precision);
      }
    }
    reporter_.progress(kTask, 1);
    const Options& options = job_.options;
    settings_[0].is_only_reference = (has_fixed_precision() && target_of(options).precision != Precision::f32) ||
                                     steps_to_try()[0] != reference_.model.steps || !options.ignored_cameras.empty();
    return settings_;
  }

 private:
  static constexpr const char* kTask = "Trying each setting";

  bool has_fixed_precision() const { return !job_.options.precision.empty() || !job_.options.recipe.empty(); }

  std::vector<Index> steps_to_try() const {
    if (job_.options.steps > 0) return {job_.options.steps};
    std::vector<Index> counts = {reference_.model.steps};
    for (const Index fewer : {5, 3, 2, 1}) {
      if (fewer < reference_.model.steps) counts.push_back(fewer);
    }
    return counts;
  }

  /// Leaves out one more camera at a time, as long as every observation has it and another.
  std::vector<std::vector<std::string>> cameras_to_try() const {
    const Checkpoint checkpoint =
        read({target_of(job_.options).precision, job_.options.steps}, job_.options.ignored_cameras);
    std::vector<std::vector<std::string>> sets = {job_.options.ignored_cameras};
    for (const Camera& camera : checkpoint.processing.cameras) {
      const auto can_spare_it = [&](const Observation& observation) {
        const std::vector<CameraView> views = prepare_inputs(checkpoint, observation).views;
        const auto is_it = [&](const CameraView& view) { return is_one_of(view.camera, camera.keys); };
        return std::ranges::any_of(views, is_it) && !std::ranges::all_of(views, is_it);
      };
      if (camera.use != Camera::Use::optional || !std::ranges::all_of(job_.observations, can_spare_it)) continue;
      sets.emplace_back(job_.options.ignored_cameras).push_back(camera.keys[0]);
    }
    return sets;
  }

  std::vector<Program> plan() const {
    const Target target = target_of(job_.options);
    const Roofline* roofline = device_->roofline();
    const std::vector<std::vector<std::string>> cameras = cameras_to_try();
    std::vector<Program> programs = {{Precision::f32, reference_.model.steps, {{}}}};
    for (const Precision precision :
         has_fixed_precision() ? std::vector{target.precision} : target.backend.precisions) {
      if (!has_fixed_precision() && precision != Precision::f32 && roofline != nullptr &&
          !roofline->is_accelerated(precision)) {
        // One setting is enough to show that a precision without instructions of its own saves no time.
        programs.push_back({precision, steps_to_try()[0], {cameras[0]}});
        continue;
      }
      for (const Index steps : steps_to_try()) {
        if (precision == Precision::f32 && steps == reference_.model.steps) {
          std::ranges::copy_if(cameras, std::back_inserter(programs[0].ignored_cameras),
                               [](const std::vector<std::string>& ignored) { return !ignored.empty(); });
        } else {
          programs.push_back({precision, steps, cameras});
        }
      }
    }
    return programs;
  }

  Checkpoint read(const Program& program, const std::vector<std::string>& ignored_cameras) const {
    Options options = job_.options;
    if (program.precision != target_of(options).precision) options.recipe.clear();
    options.precision = name_of(program.precision);
    options.steps = static_cast<int>(program.steps);
    options.ignored_cameras = ignored_cameras;
    return read_checkpoint(job_.checkpoint, options, Purpose::run);
  }

  void try_program(const Program& program) {
    // Ignoring a camera changes only the preprocessing, so one compiled model serves every set of cameras.
    const Checkpoint compiled = read(program, program.ignored_cameras[0]);
    RunnerSpec spec = runner_spec_for(compiled, compiled.recipe, job_.options);
    spec.reporter.on_progress = {};
    report_progress(0);
    const std::unique_ptr<Runner> runner = device_->load(spec);
    for (const std::vector<std::string>& ignored : program.ignored_cameras) {
      settings_.push_back(measure(read(program, ignored), *runner, {program.precision, program.steps, ignored}));
    }
  }

  /// Times the first noise of each observation. The other noises reuse what the first one computed.
  TunedSetting measure(const Checkpoint& checkpoint, Runner& runner, TunedSetting setting) {
    const Index observations = std::ssize(job_.observations);
    const Index runs = std::max(observations, job_.fewest_runs);
    SessionCache cache;
    for (Index run = 0; run < runs; ++run) {
      report_progress(static_cast<double>(run) / static_cast<double>(runs));
      cache.invalidate();
      const Stopwatch watch;
      const Inputs inputs = prepare_inputs(checkpoint, job_.observations[run % observations]);
      std::vector<double> actions = normalized_actions(checkpoint, runner, {&inputs, job_.noises[0], &cache});
      setting.runs_ms.push_back(1e3 * watch.seconds());
      if (run >= observations) continue;

      for (const std::vector<float>& noise : std::span(job_.noises).subspan(1)) {
        std::ranges::copy(normalized_actions(checkpoint, runner, {&inputs, noise, &cache}),
                          std::back_inserter(actions));
      }
      if (settings_.empty()) {
        if (!std::ranges::all_of(actions, is_finite_float)) {
          fail_in(checkpoint.folder, "the actions for observation {} are not finite even in f32", run + 1);
        }
        expected_.push_back(actions);
      }
      setting.rms_error = std::max(setting.rms_error, rms_error(actions, expected_[run]));
    }
    return setting;
  }

  void report_progress(double part_of_setting) const {
    reporter_.progress(kTask, (static_cast<double>(settings_.size()) + part_of_setting) / static_cast<double>(total_));
  }

  const Checkpoint& reference_;
  const TuningJob& job_;
  Reporter reporter_;
  std::unique_ptr<Device> device_;
  Index total_ = 0;
  std::vector<std::vector<double>> expected_;  ///< Holds the reference's actions for each observation.
  std::vector<TunedSetting> settings_;
};

}  // namespace

std::vector<TunedSetting> tune(const Checkpoint& reference, const TuningJob& job) {
  return Tuner(reference, job).run();
}

}  // namespace sinew
