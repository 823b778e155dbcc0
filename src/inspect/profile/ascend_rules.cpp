#include <fmt/ranges.h>

#include "inspect/profile/rules.h"

namespace sinew::profile {
namespace {

struct Shortfall {
  const KernelGroup* group;
  double saving;
  std::string detail;
};

/// Names the worst three groups. Returns nothing if all of them together cost less than 1% of the compute time.
MaybeAdvice advise_on(const Analysis& a, std::vector<Shortfall> all, const char* rule, std::string_view what,
                      const char* remedy) {
  // Shorter kernels spend most of their time starting.
  std::erase_if(all, [](const Shortfall& one) {
    return one.saving <= 0 || one.group->tally.time < 20e3 * static_cast<double>(one.group->tally.count);
  });
  std::ranges::stable_sort(all, std::greater(), &Shortfall::saving);
  double saving = 0;
  std::vector<std::string> worst;
  for (const auto& [group, own, detail] : all) {
    saving += own;
    if (worst.size() == 3) continue;
    worst.push_back(fmt::format("{} on {} ({}, {})", group->label.substr(0, 60),
                                group->shapes.substr(0, std::min<std::size_t>(60, group->shapes.find(" -> "))),
                                as_time(group->tally.time), detail));
  }
  if (all.empty() || saving < 0.01 * a.total.computing) return {};
  return Advice{rule, saving, fmt::format("{}: {}.", what, fmt::join(worst, ", ")), remedy,
                all[0].group->tally.longest};
}

/// Lists the chosen kernels in which no pipeline works for the expected share of the time.
template <class Choose>
std::vector<Shortfall> idle_kernels(const Analysis& a, double expected, const Choose& is_chosen) {
  std::vector<Shortfall> all;
  for (const KernelGroup& group : a.kernels) {
    if (group.busiest == 0 || !is_chosen(group)) continue;
    all.push_back({&group, group.tally.time - group.busiest / expected,
                   fmt::format("{:.0f}% busy", 100 * group.busiest / group.tally.time)});
  }
  return all;
}

bool is_attention(const KernelGroup& group) { return contains(group.label, "Attention"); }

MaybeAdvice check_idle_pipelines(const Analysis& a) {
  const auto is_chosen = [](const KernelGroup& group) { return group.core != Core::vector && !is_attention(group); };
  return advise_on(a, idle_kernels(a, 0.8, is_chosen), "idle-pipelines",
                   "In these kernels, even the busiest pipeline works for less than 80% of the time",
                   "Make their inner dimensions multiples of 256, use a larger batch, or tune their tiling with AOE.");
}

MaybeAdvice check_vector_efficiency(const Analysis& a) {
  const auto is_chosen = [](const KernelGroup& group) { return group.core == Core::vector && !is_attention(group); };
  return advise_on(a, idle_kernels(a, 0.7, is_chosen), "vector-efficiency",
                   "In these vector kernels, even the busiest pipeline works for less than 70% of the time",
                   "Keep their tensors contiguous, with a last dimension of a multiple of 32 bytes, or fuse them with "
                   "their neighbours.");
}

MaybeAdvice check_attention_efficiency(const Analysis& a) {
  return advise_on(a, idle_kernels(a, 0.75, is_attention), "attention-efficiency",
                   "In these attention kernels, even the busiest pipeline works for less than 75% of the time",
                   "Pad the sequence length and the head size to multiples of 128.");
}

MaybeAdvice check_block_count(const Analysis& a) {
  // The profile does not state the chip's cores. Its widest kernel shows them, up to the smallest training chip's.
  constexpr std::array<Index, kCores> kMostAssumed = {0, 20, 40, 20, 0};
  std::array<Index, kCores> widest{};
  for (const KernelGroup& group : a.kernels) {
    const auto core = static_cast<int>(group.core);
    widest[core] = std::min(kMostAssumed[core], std::max(widest[core], group.blocks));
  }
  std::vector<Shortfall> all;
  for (const KernelGroup& group : a.kernels) {
    const Index cores = widest[static_cast<int>(group.core)];
    if (group.blocks == 0 || 2 * group.blocks > cores) continue;
    all.push_back({&group, group.tally.time * (1 - static_cast<double>(group.blocks) / static_cast<double>(cores)),
                   fmt::format("{} of at least {} cores", group.blocks, cores)});
  }
  return advise_on(a, all, "few-blocks", "These kernels are split into too few blocks to use the cores",
                   "Give them more rows at once, for example by joining several calls into one.");
}

MaybeAdvice check_clock(const Analysis& a) {
  const Tally& slowed = a.slowed_kernels;
  if (slowed.count == 0 || slowed.time < 0.05 * a.total.computing) return {};
  return Advice{
      "low-clock", slowed.time,
      fmt::format("{} kernels run below the clock's highest rate of {:.0f} MHz, which costs {} of the compute time.",
                  slowed.count, a.highest_clock, time_and_share(slowed.time, a.total.computing)),
      "Check the NPU's temperature and power with `npu-smi info`.", slowed.longest};
}

}  // namespace

std::vector<Rule> rules_for_ascend_cores() {
  return {check_idle_pipelines, check_vector_efficiency, check_attention_efficiency, check_block_count, check_clock};
}

}  // namespace sinew::profile
