#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/reporter.h"
#include "formats/tokenizer/tokenizer.h"
#include "models/pi/pi.h"
#include "policy/processing.h"
#include "sinew/policy.h"

namespace sinew {

/// The denoising loop is unrolled, so its length has a limit.
constexpr int kMaxSteps = 100;

/// A checkpoint that was read and checked whole. Its weights are mapped, but none has been touched.
struct Checkpoint {
  Path folder;
  models::pi::Config config;
  Processing processing;
  models::pi::Model model;
  std::map<DType, Index> stored_values;

  Path tokenizer_file;
  std::unique_ptr<Tokenizer> tokenizer;

  /// What Sinew took for granted because the checkpoint does not say.
  std::vector<std::string> assumptions;

  PolicyInfo info() const;
};

/// A checkpoint can be described without its tokenizer.
enum class Purpose : std::uint8_t { run, describe };

Checkpoint read_checkpoint(const std::string& name, const Options& options, Purpose purpose);

inline Reporter reporter_of(const Options& options) { return {options.on_warning, options.on_progress}; }

}  // namespace sinew
