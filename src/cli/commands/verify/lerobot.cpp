#include "base/process.h"
#include "base/scratch.h"
#include "cli/commands/verify/verify.h"
#include "cli/support/diff_report.h"
#include "cli/support/python.h"
#include "formats/npy.h"
#include "inspect/dump/diff.h"

namespace sinew::cli {
namespace {

/// Saves the inputs for LeRobot, so that both frameworks start from the same numbers.
Report save_inputs(const Request& request, const Checkpoint& checkpoint, const Path& folder) {
  const Observation& observation = request.observation();
  Report images = Report::object();
  for (const auto& [key, image] : observation.images) {
    const std::string name = fmt::format("image{}.npy", images.size());
    const std::string_view bytes(reinterpret_cast<const char*>(image.rgb.data()), image.rgb.size());
    write_file(folder / name, encode_npy(Array::over(bytes, "|u1", {image.height, image.width, 3})));
    images[key] = name;
  }
  if (checkpoint.model.steps > 0) write_npy(folder / "noise.npy", {checkpoint.model.noise_dims(), request.noise()});
  return {{"prompt", observation.prompt.value_or("")},       {"state", observation.state},
          {"state_groups", observation.state_groups},        {"images", images},
          {"tokenizer", checkpoint.tokenizer_file.string()}, {"steps", checkpoint.model.steps}};
}

}  // namespace

bool verify_against_lerobot(const VerifyArguments& arguments) {
  if (arguments.observations.size() != 1) fail("--against takes one --observation");
  if (!arguments.options.ignored_cameras.empty()) {
    fail("--against takes no --ignore-camera; leave the image out instead");
  }
  if (!arguments.output.empty()) make_folder(arguments.output);
  const ScratchFolder scratch;
  const Path& folder = scratch.path;
  RequestArguments own = static_cast<const RequestArguments&>(arguments);
  own.observation = arguments.observations[0];
  own.output.clear();
  own.dumping = trace::DumpSettings{.folder = folder / "sinew", .has_whole_tensors = true};
  own.dumping->patterns = {"pixels",
                           "tokens",
                           "state",
                           "noise",
                           "*.embeddings",
                           "*.layers.[0-9]",
                           "*.layers.[0-9][0-9]",
                           "*blocks.[0-9]",
                           "*blocks.[0-9][0-9]",
                           "*vlm_with_expert.*.input_layernorm",
                           "*projector.linear",
                           "*projection.proj",
                           "encoder_img_feat_input_proj",
                           "prefix_embeddings",
                           "action_*_proj",
                           "normalized_actions",
                           "actions"};
  HostCall lerobot;
  {
    // This scope frees Sinew's weights before LeRobot loads its own.
    Request request(own);
    const Checkpoint& checkpoint = request.engine().checkpoint();
    if (checkpoint.layout != "LeRobot") {
      fail_in(checkpoint.folder,
              "has the layout {:?}, but --against lerobot takes whole checkpoints of LeRobot 0.4 and later",
              checkpoint.layout);
    }
    const Inputs inputs = request.prepare(request.observation());
    request.run(inputs);
    Report asked = save_inputs(request, checkpoint, folder);
    const Path bundled = checkpoint.folder / "backbone";
    const std::string& backbone = arguments.options.backbone;
    asked.update({{"final_prompt", inputs.frame.prompt},
                  {"tokens", inputs.tokens},
                  {"backbone", backbone.empty() && is_folder(bundled) ? bundled.string() : backbone}});
    lerobot = porting_call(arguments.python, "lerobot_run", asked, {checkpoint.folder, folder});
  }
  lerobot.remedy = "give the Python that has LeRobot with --python";
  note("Running LeRobot\n");
  const int status = wait_for(spawn_host(lerobot));
  if (status == kMachineFailure) throw DeviceFailure("the machine could not run LeRobot");
  if (status != 0) fail("LeRobot gave no actions to compare with");
  // LeRobot computes tensors that the actions do not need, so warnings about unmatched tensors would mislead.
  const Reporter quiet{[](const std::string& /*warning*/) {}};
  dump::Diff diff = dump::diff(folder / "lerobot", folder / "sinew", arguments.tolerance, quiet);
  diff.summary["warnings"] = Report::array();
  return report_diff(diff, fmt::format("{}, against LeRobot", arguments.checkpoint), arguments.output, arguments.json);
}

}  // namespace sinew::cli
