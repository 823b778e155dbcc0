#include "inspect/profile/fusions.h"

#include <array>

#include "inspect/profile/operators.h"

namespace sinew::profile {
namespace {

/// A fusible sequence of operators, written in the letters of `family_of`. Casts, transposes and the letters in
/// `between` may appear anywhere in it.
struct FusionPattern {
  Fusion fusion;
  std::string_view run;
  std::string_view between;
};

constexpr auto kFusionPatterns = std::to_array<FusionPattern>({
    {kRope, "*R*+"},
    {kRope, "*nj*+"},
    {kRope, "**-**+"},
    {kNorm, "m+r*"},
    {kNorm, "m+r/"},
    {kAddNorm, "+N"},
    {kAttention, "MSM", "*/+k"},
    {kGate, "MgM*"},
    {kGate, "Mg*"},
});

constexpr std::size_t kFusionWindow = 16;
constexpr int kSiblingsToAttention = 40;

bool is_reshaping(char letter) { return letter == family::kCast || letter == family::kTranspose; }

}  // namespace

void FusionFinder::add(const Operation& operation, std::span<Fusible, kFusions> found) {
  if (operation.family == family::kView) return;
  if (open_ && operation.call != 0 && open_->call == operation.call) {
    open_->time += operation.time;
    return;
  }
  finish(found);
  open_ = operation;
}

void FusionFinder::finish(std::span<Fusible, kFusions> found) {
  if (!open_) return;
  recent_.push_front(*open_);
  open_.reset();
  if (recent_.size() > kFusionWindow) recent_.pop_back();
  match(found);
}

void FusionFinder::match(std::span<Fusible, kFusions> found) {
  const Operation& last = recent_.front();
  const auto count = [&](Fusion fusion, double time, double saving, Nanoseconds start) {
    const Interval example{start, last.start + static_cast<Nanoseconds>(std::min<double>(last.time, kLongest)) - start};
    found[fusion] = {found[fusion].count + 1, found[fusion].time + time, found[fusion].saving + saving, example};
  };
  for (const auto& [fusion, run, between] : kFusionPatterns) {
    if (run.back() != last.family) continue;
    std::size_t left = run.size();
    double time = 0;
    double matmul_time = 0;
    double longest = 0;
    Nanoseconds start = 0;
    for (const Operation& operation : recent_) {
      if (operation.family == run[left - 1]) {
        --left;
      } else if (!is_reshaping(operation.family) && between.find(operation.family) == std::string_view::npos) {
        break;
      }
      time += operation.time;
      start = operation.start;
      longest = std::max(longest, operation.time);
      if (operation.family == family::kMatmul) matmul_time += operation.time;
      if (left == 0) break;
    }
    // The fused operator still needs the time of the matmuls, or of one pass over the data.
    if (left == 0) count(fusion, time, time - (matmul_time > 0 ? matmul_time : longest), start);
  }

  if (siblings_age_ >= 0) siblings_age_ = siblings_age_ == kSiblingsToAttention ? -1 : siblings_age_ + 1;
  if (siblings_age_ >= 0 && (last.family == family::kSoftmax || last.family == family::kAttention)) {
    count(kQkv, siblings_time_, siblings_time_ / 10, siblings_start_);
    siblings_age_ = -1;
  }
  if (last.family != family::kMatmul) return;
  int siblings = 0;
  double time = 0;
  for (const Operation& operation : recent_) {
    // K may be rotated before V is computed.
    if (is_reshaping(operation.family) || std::string_view("*+Rnj").find(operation.family) != std::string_view::npos) {
      continue;
    }
    if (operation.family != family::kMatmul || operation.input != last.input) break;
    time += operation.time;
    if (++siblings < 3) continue;
    std::tie(siblings_time_, siblings_start_, siblings_age_) = std::tuple(time, operation.start, 0);
    break;
  }
}

}  // namespace sinew::profile
