#include "families/groot/family.h"

#include "base/text.h"
#include "families/groot/groot.h"

namespace sinew::groot {

std::optional<bool> chosen_letterbox(const Options& options) {
  if (options.preprocessing.empty()) return std::nullopt;
  if (!is_one_of(options.preprocessing, {"groot-letterbox", "groot-no-letterbox"})) {
    fail("GR00T has no preprocessing {:?}; it has groot-letterbox and groot-no-letterbox", options.preprocessing);
  }
  return options.preprocessing == "groot-letterbox";
}

void describe_inputs(const ImagePipeline& images, Processing& processing) {
  processing.variant = images.letterboxes ? "groot-letterbox" : "groot-no-letterbox";
  processing.image_format = images.describe();
  processing.max_tokens = kMaxTextTokens;
}

Family family() {
  const auto load = [](const Loading& loading, const Layout& layout) {
    (layout.framework == Framework::lerobot ? load_from_lerobot : load_from_isaac_groot)(loading,
                                                                                         layout.required_config());
  };
  return {.models = {"GR00T N1.6", "GR00T N1.7"},
          .types = {{Framework::isaac_groot, "Gr00tN1d6"},
                    {Framework::isaac_groot, "Gr00tN1d7"},
                    {Framework::lerobot, "groot"}},
          .unused_options = {"robot"},
          .load = load,
          .open_for_training = open_for_training,
          .self_tests = {{.model = "groot-n1.6",
                          .folder = "examples/self-test/groot",
                          .backbone = "examples/self-test/groot/backbone",
                          .preprocessing = "groot-letterbox",
                          .tolerance = 2e-5},
                         {.model = "groot-n1.7",
                          .folder = "examples/self-test/groot-n1.7",
                          .backbone = "examples/self-test/groot-n1.7/backbone",
                          .tolerance = 2e-4}}};
}

}  // namespace sinew::groot
