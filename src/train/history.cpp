#include "train/history.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace sinew::train {

Stretch joined(std::span<const Stretch> stretches) {
  Stretch all{stretches.front().first_step, stretches.back().last_step};
  for (const Stretch& one : stretches) {
    all.count += one.count;
    all.mean += one.mean * static_cast<double>(one.count);
  }
  all.mean /= static_cast<double>(all.count);
  return all;
}

History::History(const Json& saved) {
  constexpr Index kMost = Index{1} << 53;
  if (saved["version"].number() != 1) saved["version"].refuse("must be 1; a newer Sinew may read this file");
  for (const auto& [name, points] : saved["curves"].members()) {
    for (const Json& point : points.items()) {
      const std::vector<Json> parts = point.items();
      if (parts.size() != 4) point.refuse("must have four numbers");
      curves[name].push_back(
          {parts[0].integer(0, kMost), parts[1].integer(0, kMost), parts[2].integer(1, kMost), parts[3].number()});
    }
  }
}

void History::add(Index step, const Scalars& scalars) {
  constexpr std::size_t kMostPoints = 1000;
  for (const auto& [name, value] : scalars) {
    if (!std::isfinite(value)) continue;
    Curve& curve = curves[name];
    const Stretch point{step, step, 1, value};
    if (!curve.empty() && curve.back().count < curve.front().count) {
      curve.back() = joined(std::array{curve.back(), point});
      continue;
    }
    if (curve.size() == kMostPoints) {
      for (std::size_t i = 0; i < kMostPoints / 2; ++i) curve[i] = joined(std::span(curve).subspan(2 * i, 2));
      curve.resize(kMostPoints / 2);
    }
    curve.push_back(point);
  }
}

std::string History::encode() const {
  nlohmann::json all = nlohmann::json::object();
  for (const auto& [name, curve] : curves) {
    for (const auto& [first, last, count, mean] : curve) all[name].push_back({first, last, count, mean});
  }
  return nlohmann::json{{"version", 1}, {"curves", all}}.dump() + '\n';
}

}  // namespace sinew::train
