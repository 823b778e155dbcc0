#include "policy/loader.h"

#include <fmt/ranges.h>

#include "backends/registry.h"
#include "base/text.h"
#include "families/table.h"
#include "policy/options.h"
#include "processing/query.h"

namespace sinew {
namespace {

void ignore_cameras(const Loading& loading) {
  Checkpoint& checkpoint = loading.checkpoint;
  std::vector<Camera>& cameras = checkpoint.processing.cameras;
  const std::vector<std::string> known = checkpoint.info().cameras;
  for (const std::string& name : loading.options.ignored_cameras) {
    const auto camera = std::ranges::find_if(cameras, [&](const Camera& one) {
      return std::ranges::any_of(one.keys, [&](const std::string& key) { return short_name(key) == short_name(name); });
    });
    if (camera == cameras.end()) {
      fail_in(checkpoint.folder, "has no camera {:?} to ignore; its cameras are: {}", name, fmt::join(known, ", "));
    }
    if (camera->use == Camera::Use::required) fail_in(checkpoint.folder, "cannot run without the camera {:?}", name);
    camera->use = Camera::Use::ignored;
    if (checkpoint.info().cameras.empty()) {
      fail_in(checkpoint.folder, "needs at least one camera, but --ignore-camera names them all");
    }
    loading.assume(fmt::format("the camera {:?} is ignored, as --ignore-camera asks", name));
  }
}

void rename(std::vector<std::string>& names, const std::vector<std::string>& given, Index size, const char* flag) {
  if (given.empty()) return;
  if (std::ssize(given) != size) fail("{} has {} names, but this checkpoint needs {}", flag, given.size(), size);
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (strip(given[i]).empty() || !is_utf8(given[i])) fail("{} has {:?}, which is not a name", flag, given[i]);
    if (std::ranges::count(given, given[i]) > 1) fail("{} has {:?} twice", flag, given[i]);
    // Renaming a joint is harmless, but moving one would send its actions to another motor.
    const auto own =
        std::ranges::find_if(names, [&](const auto& one) { return given[i] == one || given[i] == one + ".pos"; });
    if (own != names.end() && own != names.begin() + static_cast<Index>(i)) {
      fail("{} must keep the checkpoint's order, which is {}", flag, fmt::join(names, ", "));
    }
  }
  names = given;
}

void describe_robot(const Options& options, Checkpoint& checkpoint) {
  Processing& processing = checkpoint.processing;
  rename(processing.action_names, options.joints, processing.action_dim, "--joints");
  rename(processing.state_names, options.state_names, processing.state_dim, "--state-names");
  if (processing.state_names.empty() && processing.state_dim == processing.action_dim) {
    processing.state_names = processing.action_names;
  }
  if (options.guards == "refuse") checkpoint.guards = GuardMode::refuse;
  if (options.guards == "off") checkpoint.guards = GuardMode::off;
  if (!options.action_limits.empty()) checkpoint.action_limits.emplace(options.action_limits, processing);
}

}  // namespace

Checkpoint read_checkpoint(const std::string& name, const Options& options, Purpose purpose) {
  check_options(options);
  CheckpointFiles files(name, reporter_of(options));
  Checkpoint checkpoint;
  checkpoint.folder = files.folder();
  const Loading loading{options, purpose, reporter_of(options), files, checkpoint};
  if (files.was_picked()) loading.assume("the run's last checkpoint is used: " + files.folder().string());
  const Layout layout = find_layout(files);
  const Family& family = family_of(layout);
  check_options_apply(options, layout, family.unused_options, files.folder());
  family.load(loading, layout);
  loading.check_statistics();
  ignore_cameras(loading);
  describe_robot(options, checkpoint);

  const Recipe& recipe = checkpoint.recipe = recipe_of(target_of(options).precision, options.recipe, checkpoint.model);
  loading.assume(
      recipe.precision == graph::Precision::f32
          ? "arithmetic is float32, on the weights as stored"
          : fmt::format("the large matmuls compute in {}, except for {} layers that a recipe keeps in float32",
                        name_of(recipe.precision), recipe.float_layers.size()));
  return checkpoint;
}

std::unique_ptr<Trainable> open_for_training(const std::string& name, const Options& options,
                                             const BaseOverrides& overrides) {
  check_options(options);
  CheckpointFiles files(name, reporter_of(options));
  const std::optional<Path> config = files.find("params/_METADATA") ? std::nullopt : files.find("config.json");
  const Family* of_backbone = config ? family_of_backbone(Json::read(*config)) : nullptr;
  const Layout layout =
      config && of_backbone != nullptr ? Layout{Framework::lerobot, Json::read(*config)} : find_layout(files);
  const Family& family = of_backbone != nullptr ? *of_backbone : family_of(layout);
  check_options_apply(options, layout, family.unused_options, files.folder());
  // The readers describe the base's robot here, which a fine-tune replaces.
  Checkpoint discarded;
  return family.open_for_training({options, Purpose::run, reporter_of(options), files, discarded}, layout, overrides);
}

}  // namespace sinew
