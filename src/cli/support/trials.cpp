#include "cli/support/trials.h"

#include "cli/support/dataset_flags.h"
#include "cli/support/dataset_match.h"
#include "data/order.h"
#include "data/source.h"
#include "policy/options.h"
#include "processing/query.h"

namespace sinew::cli {
namespace {

constexpr std::size_t kNoiseDraws = 4;
/// All the frames stay in memory, decoded.
constexpr Index kMaxTrialFrames = 1000;

/// A large model gets few frames, so that the command still takes only minutes on a CPU.
Index default_frames(const Checkpoint& checkpoint) {
  constexpr Index kParameterBudget = 1'000'000'000;
  Index parameters = 1;
  for (const auto& [type, count] : checkpoint.stored_parameters) parameters += count;
  return std::clamp<Index>(kParameterBudget / parameters, 4, 32);
}

void add_frames(data::Catalog catalog, const TrialArguments& arguments, Trials& trials) {
  const DatasetMatch match = match_dataset(catalog, arguments.choices, trials.reference.processing);
  const data::Dataset dataset(std::move(catalog), match.selection, arguments.reporter());
  dataset.require_sound(arguments.reporter());
  const Index all = dataset.frames().count();
  const Index count = std::min(arguments.frames.value_or(default_frames(trials.reference)), all);
  if (count < all) {
    trials.sampling_note = fmt::format(
        "{} of {} were used; the error can be far larger on a few others, so raise --frames before you rely on it",
        count, all);
  }
  data::Decoder decoder;
  for (const Index frame : data::spread_frames(all, count)) {
    trials.observations.push_back(match.observation_at(dataset, frame, decoder));
    trials.names.push_back(dataset.name_of(frame));
  }
}

}  // namespace

void add_trial_flags(CLI::App& command, TrialArguments& arguments) {
  CLI::Option* files = command
                           .add_option("--observation", arguments.observations,
                                       "Use these observation files, which have the same format as for `sinew infer`. "
                                       "Take them from your own robot.")
                           ->type_name("OBS.json");
  CLI::Option* dataset = add_text(command, "--dataset", arguments.dataset, "DIR",
                                  "Instead of observation files, use frames from all over this LeRobot dataset.")
                             ->group(kDatasetGroup)
                             ->excludes(files);
  std::vector flags = add_column_flags(command, arguments.choices, kMatchedCamerasHelp);
  flags.push_back(
      add_number<Index>(command, "--frames", arguments.frames, 1, kMaxTrialFrames,
                        "Use this many frames. The default is from 4 for a large model to 32 for a small one."));
  add_episode_flags(command, arguments.choices);
  flags.insert(flags.end(), {command.get_option("--episodes"), command.get_option("--skip-episodes")});
  for (CLI::Option* flag : flags) flag->group(kDatasetGroup)->needs(dataset);
}

Trials::Trials(const TrialArguments& arguments) : options(arguments.options), names(arguments.observations) {
  std::optional<data::Catalog> catalog;
  if (!arguments.dataset.empty()) {
    catalog = data::open_catalog(arguments.dataset, arguments.choices, arguments.reporter());
  } else if (names.empty()) {
    fail("--observation is required, or --dataset; see --help");
  }
  for (const std::string& file : names) observations.push_back(read_observation(file));
  if (!catalog) options = options_for(arguments, observations[0]);
  const NoiseFlags noise_flags(arguments);
  // The checkpoint is read once for each setting, and would repeat its warnings.
  options.on_warning = [warn = std::make_shared<WarnOnce>(arguments.reporter())](const std::string& message) {
    (*warn)(message);
  };

  reference = read_checkpoint(arguments.checkpoint, reference_options(options), Purpose::run);
  if (catalog) add_frames(*std::move(catalog), arguments, *this);
  const std::vector<Inputs> inputs = inputs_for(reference);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (const std::string& warning : inputs[i].warnings) {
      arguments.reporter().warn(fmt::format("{}: {}", names[i], warning));
    }
  }
  noises = {noise_flags.noise_for(reference)};
  while (noises.size() < kNoiseDraws) noises.push_back(reference.noise_from(arguments.seed + noises.size()));
  judged_noises = arguments.noise.empty() && !noises[0].empty() ? std::ssize(noises) : 1;
}

std::vector<Inputs> Trials::inputs_for(const Checkpoint& checkpoint) const {
  std::vector<Inputs> inputs;
  for (std::size_t i = 0; i < observations.size(); ++i) {
    inputs.push_back(blaming(names[i], [&] { return prepare_inputs(checkpoint, observations[i]); }));
  }
  return inputs;
}

}  // namespace sinew::cli
