#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>

namespace sinew::profile {

/// Remembers something about each recent launch. Older ones are dropped, because a kernel follows its launch closely.
template <class Value>
class Launches {
 public:
  void remember(std::uint64_t link, const Value& value) {
    constexpr std::size_t kGeneration = 100'000;
    if (generations_[0].size() == kGeneration) {
      generations_[1].clear();
      std::swap(generations_[0], generations_[1]);
    }
    generations_[0][link] = value;
  }

  std::optional<Value> recall(std::uint64_t link) const {
    for (const auto& launches : generations_) {
      if (const auto found = launches.find(link); found != launches.end()) return found->second;
    }
    return std::nullopt;
  }

 private:
  std::array<std::unordered_map<std::uint64_t, Value>, 2> generations_;  ///< The newer one is first.
};

}  // namespace sinew::profile
