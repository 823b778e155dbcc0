#include "inspect/evaluations.h"

#include <cmath>
#include <map>
#include <set>

#include "base/file.h"
#include "formats/json.h"

namespace sinew::evaluation {
namespace {

constexpr const char* kResults = "results.json";

struct Evaluation {
  /// An episode's scene depends on its task, its seed and its trial.
  using Scene = std::tuple<Index, std::uint64_t, Index>;

  explicit Evaluation(const Path& path) : folder(is_folder(path) ? path : path.parent_path()), root(read(path)) {
    if (root["version"].number() != 1) root["version"].refuse("must be 1, the only version that this Sinew reads");
    const std::uint64_t seed = std::strtoull(root["settings"]["seed"].dump().c_str(), nullptr, 10);
    // A Gymnasium environment is reset with the sum of the seed and the trial, and knows nothing of either.
    const bool adds_trial = root["settings"]["protocol"].string() == "gymnasium";
    for (const Json& episode : root["results"].items()) {
      const Index task = episode["task"].integer(0, INT32_MAX);
      const Index trial = episode["trial"].integer(0, INT32_MAX);
      const Scene scene = adds_trial ? Scene(task, seed + trial, 0) : Scene(task, seed, trial);
      tried.insert(scene);
      if (episode["outcome"].string() != "crash") played.emplace(scene, episode);
    }
  }

  static Json read(const Path& path) {
    const Path file = is_folder(path) ? path / kResults : path;
    if (!is_file(file)) fail_in(path, "holds an evaluation that has not ended; run its command again to finish it");
    return Json::read(file, 1024 * kMiB);
  }

  Report video_of(const Json& episode) const {
    const auto video = episode.find("video");
    return video ? Report((folder / video->string()).string()) : Report();
  }

  Path folder;
  Json root;
  std::set<Scene> tried;
  std::map<Scene, Json> played;  ///< These are the episodes that did not crash.
};

bool has_succeeded(const Json& episode) { return episode["outcome"].string() == "success"; }

/// McNemar's exact test asks how often a fair coin would split the episodes that differ at least as unevenly.
double exact_p_value(Index lost, Index gained) {
  const auto count = static_cast<double>(lost + gained);
  double tail = 0;
  for (Index i = 0; i <= std::min(lost, gained); ++i) {
    const auto heads = static_cast<double>(i);
    tail += std::exp(std::lgamma(count + 1) - std::lgamma(heads + 1) - std::lgamma(count - heads + 1) -
                     count * std::log(2));
  }
  return std::min(1.0, 2 * tail);
}

/// Returns Bonett and Price's 95% interval for the difference of two paired rates, which holds even if no pair differs.
Report interval_of(Index lost, Index gained, Index pairs) {
  constexpr double kZ95 = 1.959963984540054;
  const auto count = static_cast<double>(pairs + 2);
  const auto net = static_cast<double>(gained - lost);
  const double half = kZ95 * std::sqrt(static_cast<double>(lost + gained + 2) - net * net / count) / count;
  return {std::max(-1.0, net / count - half), std::min(1.0, net / count + half)};
}

Report settings_that_differ(const Evaluation& baseline, const Evaluation& candidate) {
  const auto flat = [](const Evaluation& one) {
    Report settings = Report::object();
    for (const auto& [name, value] : one.root["settings"].members()) {
      if (!value.is_object()) settings[name] = Report::parse(value.dump());
      for (const auto& [key, inner] :
           value.is_object() ? value.members() : std::vector<std::pair<std::string, Json>>()) {
        settings[fmt::format("{} {}", name, key)] = Report::parse(inner.dump());
      }
    }
    return settings;
  };
  const Report before = flat(baseline);
  const Report after = flat(candidate);
  Report names = before;
  names.update(after);
  const auto text_of = [](const Report& value) { return value.is_string() ? value.get<std::string>() : value.dump(); };
  Report rows = Report::array();
  for (const auto& item : names.items()) {
    const Report old = before.value(item.key(), Report());
    const Report own = after.value(item.key(), Report());
    if (old != own) rows.push_back({{"setting", item.key()}, {"baseline", text_of(old)}, {"candidate", text_of(own)}});
  }
  return rows;
}

}  // namespace

bool is_evaluation(const Path& path) {
  const Path folder = path.filename() == kResults ? path.parent_path() : path;
  return is_file(folder / "settings.json") && (is_file(folder / kResults) || is_folder(folder / "episodes"));
}

Report compare(const Path& baseline, const Path& candidate) {
  const Evaluation before(baseline);
  const Evaluation after(candidate);
  const Json env = after.root["settings"]["env"];
  if (const Json other = before.root["settings"]["env"]; other.string() != env.string()) {
    env.refuse(
        fmt::format("is {}, but the baseline's is {}, so their episodes cannot be paired", env.brief(), other.brief()));
  }
  Index pairs = 0;
  Index both = 0;
  Index lost = 0;
  // An evaluation leaves episodes out only when it gives up after crashes.
  Index crashes = after.root["planned"].integer(0, INT32_MAX) - std::ssize(after.tried);
  Report differing = Report::array();
  for (const auto& [scene, old] : before.played) {
    const auto found = after.played.find(scene);
    if (found == after.played.end()) {
      crashes += after.tried.contains(scene) ? 1 : 0;
      continue;
    }
    const Json& own = found->second;
    ++pairs;
    both += has_succeeded(old) && has_succeeded(own) ? 1 : 0;
    if (has_succeeded(old) == has_succeeded(own)) continue;
    lost += has_succeeded(old) ? 1 : 0;
    differing.push_back({{"task", std::get<0>(scene)},
                         {"trial", old["trial"].integer(0, INT32_MAX)},
                         {"prompt", old["prompt"].string()},
                         {"baseline", old["outcome"].string()},
                         {"candidate", own["outcome"].string()},
                         {"baseline_steps", old["steps"].integer(0, INT32_MAX)},
                         {"candidate_steps", own["steps"].integer(0, INT32_MAX)},
                         {"baseline_video", before.video_of(old)},
                         {"candidate_video", after.video_of(own)}});
  }
  if (pairs == 0) {
    fail("{} and {} share no episode that ended in both; evaluate both with the same --seed and --tasks",
         baseline.string(), candidate.string());
  }
  std::set<Evaluation::Scene> scenes = before.tried;
  scenes.insert(after.tried.begin(), after.tried.end());
  const Index gained = std::ssize(differing) - lost;
  const auto share = [&](Index count) { return static_cast<double>(count) / static_cast<double>(pairs); };
  return {{"version", kResultsVersion},
          {"env", env.string()},
          {"pairs", pairs},
          {"unpaired", std::ssize(scenes) - pairs},
          {"candidate_crashes", crashes},
          {"baseline_success_rate", share(both + lost)},
          {"candidate_success_rate", share(both + gained)},
          {"only_baseline", lost},
          {"only_candidate", gained},
          {"difference", share(gained - lost)},
          {"interval", interval_of(lost, gained, pairs)},
          {"p_value", exact_p_value(lost, gained)},
          {"episodes", differing},
          {"settings", settings_that_differ(before, after)}};
}

}  // namespace sinew::evaluation
