#include "cli/commands/dataset/dataset.h"

#include "cli/commands/commands.h"
#include "data/source.h"

namespace sinew::cli {

void add_dataset_flags(CLI::App& command, DatasetArguments& arguments) {
  add_text(command, "DIR", arguments.dataset, "", "Give the dataset's folder, or its Hugging Face id.")->required();
  add_json_flag(command, arguments);
  add_column_flags(command, arguments.choices, "Use only these cameras.");
}

data::Dataset open_dataset(const DatasetArguments& arguments, const data::Choices& choices) {
  data::Catalog catalog = data::open_catalog(arguments.dataset, choices, arguments.reporter());
  data::Selection selection = data::select(catalog, choices);
  return {std::move(catalog), std::move(selection), arguments.reporter()};
}

void add_dataset_command(CLI::App& app, Invocation& invocation) {
  CLI::App& group = add_subcommand(
      app, {.name = "dataset",
            .summary = "Check a dataset, export a frame from it, or record one.",
            .details = "Datasets are in LeRobot's format. Run `sinew build-data` once before you check or export one.",
            .examples = {"sinew dataset check DIR"}});
  group.require_subcommand(1);
  add_check_command(group, invocation);
  add_export_command(group, invocation);
  add_record_command(group, invocation);
}

}  // namespace sinew::cli
