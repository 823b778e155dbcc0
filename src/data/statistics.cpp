#include "data/statistics.h"

namespace sinew::data {
namespace {

/// Calls `visit` with each frame's record and up to `ahead` later records of its episode. It reads in blocks, so that
/// long episodes need no more memory.
void walk(const Dataset& dataset, Index ahead, const Reporter& reporter,
          const std::function<void(std::span<const float>)>& visit) {
  constexpr Index kAtOnce = 4096;
  const Frames& frames = dataset.frames();
  const Index size = frames.record_size();
  for (Index place = 0; place < std::ssize(dataset.catalog().episodes); ++place) {
    if (dataset.findings().faulty_episodes.contains(dataset.catalog().episodes[place].number)) continue;
    const Index end = frames.start_of(place + 1);
    for (Index first = frames.start_of(place); first < end; first += kAtOnce) {
      const std::vector<float> records = frames.records(first, std::min(kAtOnce + ahead, end - first));
      for (Index i = 0; i < std::min(kAtOnce, end - first); ++i) visit(std::span(records).subspan(i * size));
    }
    reporter.progress("Computing statistics", static_cast<double>(end) / static_cast<double>(frames.count()));
  }
}

}  // namespace

Statistics compute_statistics(const std::vector<const Dataset*>& datasets, const Relativity& relativity,
                              const Reporter& reporter) {
  const Frames& frames = datasets[0]->frames();
  const auto walk_all = [&](Index ahead, const RowVisitor& visit) {
    for (const Dataset* dataset : datasets) walk(*dataset, ahead, reporter, visit);
  };
  const Index horizon = relativity.is_relative.empty() ? 1 : relativity.horizon;
  const auto states = [&](const RowVisitor& visit) {
    walk_all(0, [&](std::span<const float> record) { visit(record.subspan(1, frames.state_dim)); });
  };
  const auto actions = [&](const RowVisitor& visit) {
    std::vector<float> action(frames.action_dim);
    walk_all(horizon, [&](std::span<const float> records) {
      const Index last = std::ssize(records) / frames.record_size() - 1;
      for (Index step = 0; step < horizon; ++step) {
        std::ranges::copy(records.first((std::min(step, last) + 1) * frames.record_size()).last(action.size()),
                          action.begin());
        for (std::size_t i = 0; i < relativity.is_relative.size(); ++i) {
          if (relativity.is_relative[i]) action[i] -= records[1 + i];
        }
        visit(action);
      }
    });
  };
  return {summarize(frames.state_dim, states), summarize(frames.action_dim, actions)};
}

bool has_rare_values(const Summary& summary, Index dim, const char* lower, const char* upper) {
  // There are outliers if the full range is more than this many times the range between the quantiles.
  constexpr double kMostRanges = 50;
  const auto at = [&](const char* name) { return double{summary.at(name)[dim]}; };
  return at("max") - at("min") > kMostRanges * (at(upper) - at(lower));
}

std::vector<Finding> find_near_constants(const Dataset& dataset, const Statistics& statistics) {
  constexpr double kLeastRange = 1e-3;
  std::vector<Finding> findings;
  for (const auto& [slices, summary] :
       {std::pair(&dataset.selection().state, &statistics.state), {&dataset.selection().action, &statistics.action}}) {
    const std::vector<std::string> labels = labels_of(dataset.catalog(), *slices);
    const std::vector<std::string> places = places_of(*slices);
    for (Index dim = 0; dim < std::ssize(places); ++dim) {
      const auto at = [&](const char* name) { return summary->at(name)[dim]; };
      const std::string all = fmt::format("{:.7g} to {:.7g}", at("min"), at("max"));
      const bool is_narrow = at("max") - at("min") < kLeastRange * std::max(1.0F, std::abs(at("mean")));
      if (!is_narrow && !has_rare_values(*summary, dim)) continue;
      findings.push_back(
          {Finding::warning, "near-constant", std::nullopt,
           fmt::format("{}{} is near-constant: {}", places[dim],
                       labels.empty() ? "" : fmt::format(" ({:?})", labels[dim]),
                       is_narrow ? fmt::format("it goes from {}, so normalising magnifies any noise in it", all)
                                 : fmt::format("98% of it is from {:.7g} to {:.7g}, but the rest goes from {}",
                                               at("q01"), at("q99"), all))});
    }
  }
  return findings;
}

}  // namespace sinew::data
