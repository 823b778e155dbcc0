#include "checkpoints/loading.h"

#include <ranges>
#include <set>

namespace sinew {

void Loading::warn(std::string_view message) const {
  reporter.warn(fmt::format("{}: {}", files.folder().string(), message));
}

void Loading::guess(const std::string& fact) const {
  assume(fact);
  warn(fact);
}

void Loading::lack_statistics(const std::string& message) const {
  if (purpose == Purpose::run) fail("{}", message);
  reporter.warn(message);
  const std::string fact = "it lacks normalisation statistics, so it can be fine-tuned but cannot run as it is";
  if (std::ranges::count(checkpoint.assumptions, fact) == 0) assume(fact);
}

Index Loading::choose_steps(Index own) const {
  if (options.steps == 0) return own;
  double& most = checkpoint.processing.chunking.max_guidance_weight;
  most = std::min(most, static_cast<double>(options.steps));  // A greater weight would make the first step overshoot.
  return options.steps;
}

void Loading::look_for_tokenizer(const std::function<Path()>& find) const {
  try {
    checkpoint.tokenizer_file = find();
  } catch (const Error& error) {
    if (purpose == Purpose::run || !options.tokenizer.empty() || !options.backbone.empty()) throw;
    reporter.warn(error.what());
  }
}

void Loading::adopt(Model model, const models::Weights& weights) const {
  checkpoint.model = std::move(model);
  std::set<std::string> counted;
  for (const auto& [name, entry] : weights.entries()) {
    if (!entry.origin && counted.insert(entry.stored_name).second) {
      checkpoint.stored_parameters[entry.tensor.dtype()] += entry.tensor.count();
    }
  }
  if (!checkpoint.tokenizer) return;

  // Embedding tables are often padded a little, for alignment and for added tokens.
  constexpr Index kMostPadding = 128;
  const Index pieces = checkpoint.tokenizer->vocabulary();
  const Index rows = checkpoint.model.vocabulary;
  if (pieces <= rows && rows - pieces <= kMostPadding) return;
  const std::string mismatch = fmt::format("{}: has {} tokens, but the checkpoint's embedding table has {}",
                                           checkpoint.tokenizer_file.string(), pieces, rows);
  if (pieces > rows) fail("{}; it is not this model's tokenizer", mismatch);
  reporter.warn(mismatch + "; is it this model's tokenizer?");
}

void Loading::check_options(const Json& settings, std::string_view known, std::string_view unsupported) const {
  refuse_if_on(settings, unsupported);
  for (const auto& [key, value] : settings.members()) {
    if (is_listed(key, known) || is_listed(key, unsupported)) continue;
    if (!value.is_off()) value.refuse("is an unknown option, and could change the actions; if it does not, remove it");
    reporter.warn(fmt::format("{}: the unknown option {:?} is {}, and is taken to be switched off",
                              settings.file().string(), key, value.brief()));
  }
}

void Loading::check_statistics() const {
  constexpr double kRounding = 1e-4;
  for (const Normalizer& n : checkpoint.processing.statistics) {
    for (Index i = 0; i < n.size(); ++i) {
      const double lowest = n.is_range ? n.first.values[i] : 0;
      if (n.second.values[i] >= lowest - kRounding * (1 + std::abs(lowest))) continue;
      warn(fmt::format("the statistics of {} look damaged: {} is below {} at {}", n.feature, n.second.name,
                       n.is_range ? n.first.name : "0", i));
      break;
    }
  }
}

void refuse_if_on(const Json& settings, std::string_view unsupported) {
  for (const auto& [key, value] : settings.members()) {
    if (is_listed(key, unsupported) && !value.is_off()) {
      value.refuse("is on, which changes the actions and which Sinew does not support");
    }
  }
}

bool is_listed(std::string_view key, std::string_view words) {
  return std::ranges::any_of(std::views::split(words, ' '), [&](const auto& range) {
    const std::string_view word(range.begin(), range.end());
    return word.ends_with('*') ? key.starts_with(word.substr(0, word.size() - 1)) : key == word;
  });
}

}  // namespace sinew
