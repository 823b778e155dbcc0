#include "train/job.h"

#include <ranges>

#include "base/scratch.h"
#include "base/text.h"
#include "data/augment.h"
#include "data/order.h"
#include "formats/image/render.h"
#include "train/weights.h"

namespace sinew::train {
namespace {

pi::Base base_for(const std::string& checkpoint, const Options& options, const Settings& settings) {
  pi::Base base = read_base(checkpoint, options);
  base.config.horizon = settings.horizon.value_or(base.config.horizon);
  if (!settings.dtype.empty()) base.config.round_rope_frequencies = settings.dtype == "bfloat16";
  if (settings.from_scratch) randomize(base.weights, settings.seed);
  const auto warn = [&](const char* what) {
    reporter_of(options).warn(fmt::format("{}: {}", base.folder.string(), what));
  };
  if (base.config.pins_actions) {
    warn("was trained for real-time chunking, which Sinew does not train; the result has only the guided mode");
  }
  const auto modes = base.settings ? base.settings->find("normalization_mapping") : std::nullopt;
  if (modes && modes->string_or("VISUAL", "IDENTITY") != "IDENTITY") {
    warn("normalises its images, but the result will not");
  }
  return base;
}

data::Dataset open_dataset(const Settings& settings, const pi::Base& base, const Reporter& reporter) {
  data::Catalog catalog(settings.dataset);
  data::keep_chosen_episodes(catalog, settings.choices);
  data::Selection selection = data::select(catalog, settings.choices);
  const Path info = catalog.info_file();
  if (selection.cameras.empty() || std::ssize(selection.cameras) > kMaxCameras) {
    fail_in(info, "must have 1 to {} cameras", kMaxCameras);
  }
  const bool pads_state = base.config.version == pi::Version::pi0;
  for (const auto& [slice, most] : {std::pair(selection.action[0], base.config.padded_action_dim),
                                    {selection.state[0], pads_state ? base.config.padded_state_dim : kMaxDim}}) {
    if (slice.count > most) {
      fail_in(info, "{:?} has {} values, but the checkpoint takes at most {}", slice.column, slice.count, most);
    }
  }
  if (settings.choices.cameras.empty() && base.settings) {
    // A camera that the base knows keeps its place.
    const auto known = (*base.settings)["input_features"].members();
    std::ranges::stable_sort(selection.cameras, {}, [&](const std::string& camera) {
      const std::string& name = base.renames.contains(camera) ? base.renames.at(camera) : camera;
      return std::ranges::find(known, name, &std::pair<std::string, Json>::first) - known.begin();
    });
  }
  return {std::move(catalog), std::move(selection), reporter};
}

Files files_for(const Job& job) {
  job.dataset.require_sound(job.reporter);
  const std::string& device = job.options.device;
  return policy_files(job.base, job.dataset, choose_normalization(job.settings, job.base, job.dataset, job.reporter),
                      device.starts_with("cuda") ? "cuda" : "cpu");
}

Checkpoint read_back(const Files& files, const Options& options, pi::Base& base) {
  const ScratchFolder folder;
  write_files(folder.path, files);
  // What the reader would guess about these files is known here.
  Options own = options;
  own.on_warning = [&](const std::string& message) {
    if (!message.starts_with(folder.path.string())) reporter_of(options).warn(message);
  };
  return read_around(folder.path, own, base);
}

std::vector<std::int32_t> vocabulary_of(const Job& job) {
  std::set<std::int32_t> tokens;
  Observation observation = job.dataset.observation_without_images(0);
  observation.images[job.dataset.selection().cameras[0]] = {1, 1, {0, 0, 0}};
  const Tokenizer& tokenizer = *job.policy.tokenizer;
  for (const auto& [number, text] : job.dataset.catalog().tasks) {
    observation.prompt = text;
    const Inputs inputs = blaming(fmt::format("{}, task {}", job.settings.dataset, number),
                                  [&] { return prepare_inputs(job.policy, observation); });
    // Uncut, since a shorter state leaves room for more.
    for (const Tokens& some : {inputs.tokens, tokenizer.encode(inputs.frame.prompt, Specials::matched)}) {
      tokens.insert(some.begin(), some.end());
    }
  }
  for (int bin = -1; job.base.config.version == pi::Version::pi05 && bin < 256; ++bin) {
    const Tokens some = tokenizer.encode(fmt::format(", State: {0} {0} {0};\nAction: ", bin), Specials::matched);
    tokens.insert(some.begin(), some.end());
  }
  return {tokens.begin(), tokens.lower_bound(static_cast<std::int32_t>(job.policy.model.vocabulary))};
}

}  // namespace

Job::Job(const std::string& checkpoint, const Options& options, Settings settings)
    : settings(std::move(settings)),
      options(options),
      reporter(reporter_of(options)),
      base(base_for(checkpoint, options, this->settings)),
      optimizer(this->settings, base.settings),
      dataset(open_dataset(this->settings, base, reporter)),
      files(files_for(*this)),
      policy(read_back(files, options, base)),
      vocabulary(vocabulary_of(*this)),
      warn_(reporter) {}

Index Job::frame_at(Index position) const {
  const Index frames = dataset.frames().count();
  return settings.shuffles ? data::shuffled(position, frames, settings.seed) : position % frames;
}

Example Job::example_at(Index position, data::Decoder& decoder) const {
  Example example{.frame = frame_at(position)};
  const std::string place = dataset.name_of(example.frame);
  const Observation observation = blaming(place, [&] { return dataset.observation(example.frame, decoder); });
  Inputs inputs = blaming(place, [&] { return prepare_inputs(policy, observation); });
  if (!inputs.warnings.empty()) {
    warn_(fmt::format("some prompts are cut to the checkpoint's {} tokens", policy.processing.max_tokens));
  }
  for (const View& view : inputs.views) {
    std::vector<float> image = render(*view.image, view.plan);
    if (settings.augments) {
      const std::uint64_t seed = data::mix(data::mix(~settings.seed, position), example.patches.size());
      const bool is_wrist = ascii_lower(view.camera).find("wrist") != std::string::npos;
      data::augment(image, view.plan.width(), data::draw_augmentation(seed, view.plan.width(), is_wrist));
    }
    example.patches.push_back(cut_into_patches(image, view.plan));
  }
  for (const std::int32_t token : inputs.tokens) {
    const auto found = std::ranges::lower_bound(vocabulary, token);
    if (found == vocabulary.end() || *found != token) {
      fail_in(base.tokenizer_file, "joins the state's numbers into the token {}, which Gemma's own never does", token);
    }
    example.tokens.push_back(static_cast<std::int32_t>(found - vocabulary.begin()));
  }
  if (inputs.denoising.contains(models::kStateInput)) example.state = inputs.denoising.at(models::kStateInput);

  Frame& frame = inputs.frame;
  frame.actions = dataset.actions(example.frame, base.config.horizon);
  for (const Transform& transform : std::views::reverse(policy.processing.after)) transform.undo(frame);
  for (const std::vector<double>& action : frame.actions) {
    for (const double value : action) example.actions.push_back(to_float(value));
    example.actions.resize(round_up(std::ssize(example.actions), base.config.padded_action_dim));
  }
  return example;
}

}  // namespace sinew::train
