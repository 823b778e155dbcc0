#include "cli/commands/infer/infer.h"
#include "cli/commands/infer/plot.h"
#include "cli/support/dataset_match.h"
#include "cli/support/profiling.h"
#include "cli/support/report.h"
#include "data/source.h"
#include "formats/npy.h"

namespace sinew::cli {
namespace {

/// Sums the differences between predicted and recorded actions, in robot units.
struct ActionErrors {
  void add(const Comparison& both) {
    absolute.resize(both.predicted.dim);
    frames += both.predicted.horizon;
    for (std::size_t i = 0; i < both.predicted.values.size(); ++i) {
      const double error = double{both.predicted.values[i]} - both.recorded.values[i];
      absolute[i % absolute.size()] += std::abs(error);
      squared += error * error;
    }
  }

  double mean_squared() const { return squared / static_cast<double>(frames * std::ssize(absolute)); }
  double mean_absolute(std::size_t dim) const { return absolute[dim] / static_cast<double>(frames); }

  Report report() const {
    Report means = Report::array();
    for (std::size_t dim = 0; dim < absolute.size(); ++dim) means.push_back(mean_absolute(dim));
    return {{"frames", frames}, {"mean_squared_error", mean_squared()}, {"mean_absolute_errors", means}};
  }

  Index frames = 0;
  std::vector<double> absolute;
  double squared = 0;
};

struct FollowedEpisode {
  Index number;
  std::string prompt;
  Comparison both;
  ActionErrors errors;

  Report report() const {
    Report all = {{"episode", number}, {"prompt", prompt}};
    all.update(errors.report());
    return all;
  }
};

/// Takes as many actions from each chunk as a robot would execute before it asks for the next.
FollowedEpisode follow(Engine& engine, const data::Dataset& dataset, Index place, const DatasetMatch& match,
                       const InferArguments& arguments) {
  const data::Episode& episode = dataset.catalog().episodes[place];
  const Index start = dataset.frames().start_of(place);
  const Index end = start + std::min(episode.length, arguments.frames.value_or(episode.length));
  const Actions none{static_cast<int>(end - start), static_cast<int>(dataset.frames().action_dim)};
  FollowedEpisode followed{episode.number,
                           dataset.observation_without_images(start).prompt.value_or(""),
                           {none, none, match.action_names, engine.checkpoint().processing.action_steps}};
  Comparison& both = followed.both;
  data::Decoder decoder;
  std::uint64_t seed = arguments.seed;
  for (Index frame = start; frame < end; frame += both.chunk_steps) {
    const Observation observation = match.observation_at(dataset, frame, decoder);
    const trace::Step step;
    const Inputs inputs = blaming(dataset.name_of(frame), [&] { return engine.prepare(observation); });
    const Actions actions = engine.run(inputs, engine.checkpoint().noise_from(seed++));
    const Index steps = std::min(both.chunk_steps, end - frame);
    std::copy_n(actions.values.begin(), steps * actions.dim, std::back_inserter(both.predicted.values));
    for (const std::vector<double>& action : dataset.actions(frame, steps)) {
      std::ranges::copy(action, std::back_inserter(both.recorded.values));
    }
    const double share = static_cast<double>(frame + steps - start) / static_cast<double>(end - start);
    arguments.reporter().progress(
        "Following the recording",
        (static_cast<double>(place) + share) / static_cast<double>(dataset.catalog().episodes.size()));
  }
  followed.errors.add(both);
  return followed;
}

void print_errors(const std::vector<FollowedEpisode>& episodes, const ActionErrors& errors, bool has_plot) {
  const Comparison& first = episodes[0].both;
  fmt::print("{}: {} frames, with a new chunk every {}. The errors are in robot units.\n\n",
             episodes.size() == 1 ? fmt::format("Episode {}", episodes[0].number)
                                  : fmt::format("{} episodes", episodes.size()),
             errors.frames, first.chunk_steps);
  if (episodes.size() > 1) {
    fmt::print("Episode  Frames  Mean squared error  Task\n");
    for (const FollowedEpisode& one : episodes) {
      fmt::print("{:7}  {:6}  {:18.4g}  {}\n", one.number, one.errors.frames, one.errors.mean_squared(),
                 printable(one.prompt));
    }
    fmt::print("\n");
  }
  fmt::print("{:>12}  Action\n", "Mean error");
  for (std::size_t i = 0; i < first.names.size(); ++i) {
    fmt::print("{:12.5f}  {}\n", errors.mean_absolute(i), printable(first.names[i]));
  }
  fmt::print("\nThe mean squared error is {:.4g}.{}\n", errors.mean_squared(),
             has_plot ? "" : " Add --plot FILE.svg to draw the predicted and the recorded actions.");
}

}  // namespace

void follow_episodes(const InferArguments& arguments) {
  Profiling profiling(arguments, "inference");
  const std::string& list = arguments.choices.episodes;
  const std::string chosen = list.empty() ? std::to_string(arguments.episode) : list;
  data::Catalog catalog =
      data::open_catalog(arguments.dataset, {.episodes = chosen == "all" ? "" : chosen}, arguments.reporter());
  Engine engine(arguments.checkpoint, arguments.options, 1, arguments.dumping);
  const DatasetMatch match = match_dataset(catalog, arguments.choices, engine.checkpoint().processing);
  const data::Dataset dataset(std::move(catalog), match.selection, arguments.reporter());
  dataset.require_sound(arguments.reporter());
  std::vector<FollowedEpisode> episodes;
  ActionErrors errors;
  std::vector<float> predicted;
  for (Index place = 0; place < std::ssize(dataset.catalog().episodes); ++place) {
    if (dataset.catalog().episodes[place].length == 0) continue;
    const Comparison& both = episodes.emplace_back(follow(engine, dataset, place, match, arguments)).both;
    errors.add(both);
    predicted.insert(predicted.end(), both.predicted.values.begin(), both.predicted.values.end());
  }
  profiling.conclude();

  const FollowedEpisode& worst =
      *std::ranges::max_element(episodes, {}, [](const FollowedEpisode& one) { return one.errors.mean_squared(); });
  if (!arguments.output.empty()) write_npy(arguments.output, {{errors.frames, worst.both.predicted.dim}, predicted});
  if (!arguments.plot.empty()) write_file(arguments.plot, plot_episode(worst.both, worst.number, worst.prompt));
  if (!arguments.json) return print_errors(episodes, errors, !arguments.plot.empty());
  Report report = list.empty() ? worst.report() : errors.report();
  if (list.empty()) {
    report.update({{"actions", rows_of(worst.both.predicted)}, {"recorded", rows_of(worst.both.recorded)}});
  } else {
    for (const FollowedEpisode& one : episodes) report["episodes"].push_back(one.report());
  }
  print_json(report);
}

}  // namespace sinew::cli
