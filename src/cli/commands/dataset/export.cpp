#include "cli/commands/dataset/dataset.h"
#include "cli/support/report.h"
#include "cli/support/views.h"
#include "formats/image/image.h"
#include "formats/npy.h"
#include "processing/processing.h"

namespace sinew::cli {
namespace {

struct ExportArguments : DatasetArguments {
  std::string output;
  Index episode = 0;
  Index frame = 0;
  Index horizon = 50;
};

/// An earlier export may be replaced, but not the user's own files of the same names.
void check_holds_no_other(const Path& folder) {
  const Path file = folder / "observation.json";
  if (!is_file(file) && !is_file(folder / "actions.npy")) return;
  const Report saved = Report::parse(is_file(file) ? read_file(file, kMiB) : "", nullptr, /*allow_exceptions=*/false);
  bool is_export = saved.is_object() && saved.size() == 3 && saved.contains("images");
  Index number = 0;
  const Report images = is_export ? saved["images"] : Report::object();
  for (const auto& [camera, name] : images.items()) {
    is_export &= name == file_name(++number, camera) + ".png";
  }
  if (is_export) return;
  fail_in(is_file(file) ? file : folder / "actions.npy", "is not from an earlier export; give another --output");
}

int run_export(const ExportArguments& arguments) {
  check_holds_no_other(arguments.output);
  data::Choices choices = arguments.choices;
  choices.episodes = std::to_string(arguments.episode);
  const data::Dataset dataset = open_dataset(arguments, choices);
  data::check_outside(dataset.catalog().root, arguments.output);
  dataset.require_sound(arguments.reporter());
  if (arguments.frame >= dataset.frames().count()) {
    fail_in(arguments.dataset, "episode {} has only the frames 0 to {}", arguments.episode,
            dataset.frames().count() - 1);
  }
  data::Decoder decoder;
  const Observation observation = dataset.observation(arguments.frame, decoder);
  const Path folder = arguments.output;
  make_folder(folder);
  Report saved = {
      {"prompt", observation.prompt.value_or("")}, {"state", observation.state}, {"images", Report::object()}};
  for (const std::string& camera : dataset.selection().cameras) {
    const std::string name = file_name(std::ssize(saved["images"]) + 1, camera) + ".png";
    write_file(folder / name, encode_png(observation.images.at(camera)));
    saved["images"][camera] = name;
  }
  const data::Chunk chunk = dataset.actions(arguments.frame, arguments.horizon);
  std::vector<float> values;
  for (const std::vector<double>& action : chunk) values.insert(values.end(), action.begin(), action.end());
  write_npy(folder / "actions.npy", {{std::ssize(chunk), dataset.frames().action_dim}, values});
  write_file(folder / "observation.json", saved.dump(2) + '\n');
  if (arguments.json) {
    print_json({{"observation", folder / "observation.json"}, {"actions", folder / "actions.npy"}});
  } else {
    note(fmt::format("Saved {}, its images and actions.npy\n", (folder / "observation.json").string()));
  }
  return 0;
}

}  // namespace

void add_export_command(CLI::App& group, Invocation& invocation) {
  const auto [command, arguments] =
      add_command(group, invocation, run_export,
                  {.name = "export",
                   .summary = "Save one frame as an observation file.",
                   .details = "The command saves observation.json and its images, which `sinew infer` and `sinew "
                              "verify` can read. It saves the recorded actions from that frame on as actions.npy.",
                   .examples = {"sinew dataset export DIR --episode 3 --frame 40 --output frame"}});
  add_dataset_flags(command, arguments);
  add_text(command, "--output", arguments.output, "DIR", "Save the files in this folder.")->required();
  add_number<Index>(command, "--episode", arguments.episode, 0, kMaxCount,
                    "Take the frame from this episode. The default is 0.");
  add_number<Index>(command, "--frame", arguments.frame, 0, kMaxCount,
                    "Take this frame of the episode. The default is 0.");
  add_number<Index>(command, "--horizon", arguments.horizon, 1, kMaxHorizon,
                    "Save this many actions. The default is 50.");
}

}  // namespace sinew::cli
