#include "train/job.h"

#include <ranges>

#include "base/scratch.h"
#include "base/text.h"
#include "data/augment.h"
#include "data/order.h"
#include "formats/image/image.h"
#include "formats/image/render.h"
#include "graph/builder.h"
#include "policy/loader.h"
#include "train/group_statistics.h"
#include "train/normalization.h"
#include "train/weights.h"

namespace sinew::train {
namespace {

std::unique_ptr<Trainable> open_base(const std::string& checkpoint, const Options& options, const Settings& settings) {
  std::unique_ptr<Trainable> trainable = open_for_training(
      checkpoint, options, {settings.horizon, settings.dtype, settings.max_delay, settings.image_size});
  if (settings.max_delay != trainable->base.max_delay) fail("--rtc-max-delay is only for π0.5");
  if (settings.image_size && !trainable->base.takes_image_size) fail("--image-size is only for SmolVLA");
  if (!settings.modality_config.empty() && !trainable->base.embodiment) fail("--modality-config is only for GR00T");
  if (!options.preprocessing.empty() && !trainable->base.embodiment) {
    fail("in training, --preprocessing is only for GR00T");
  }
  if (is_one_of(settings.mode, {"expert", "lora"}) && !trainable->base.has_expert) {
    fail("this model has no action expert, so --mode must be full or frozen-vision");
  }
  if (settings.max_delay >= trainable->base.horizon) {
    fail("--rtc-max-delay must be less than the chunk's {} actions", trainable->base.horizon);
  }
  if (settings.relative_actions.value_or(false) && !trainable->base.takes_relative_actions) {
    fail_in(trainable->base.folder,
            "is a model that LeRobot runs only with absolute actions; leave out --relative-actions");
  }
  const auto modes = trainable->base.lerobot.find("normalization_mapping");
  if (modes && !trainable->base.normalizes_images && modes->string_or("VISUAL", "IDENTITY") != "IDENTITY") {
    reporter_of(options).warn(trainable->base.folder.string() + ": normalises its images, but the result will not");
  }
  return trainable;
}

Settings with_defaults(Settings settings, const TrainingBase& base) {
  if (settings.mode.empty()) settings.mode = settings.from_scratch ? "full" : base.default_mode;
  if (!base.takes_relative_actions) settings.relative_actions = false;
  return settings;
}

void fit_weights(const Job& job) {
  const data::Dataset& dataset = job.dataset();
  if (job.settings.from_scratch || job.base.takes_any_robot) {
    job.trainable->widen(dataset.frames().state_dim, dataset.frames().action_dim);
  }
  for (const auto& [slices, most, flag] :
       {std::tuple(&dataset.selection().action, job.base.max_action_dim, "--action-key"),
        {&dataset.selection().state, job.base.max_state_dim, "--state-key"}}) {
    if (data::width_of(*slices) <= most) continue;
    fail_in(dataset.catalog().info_file(),
            "{:?} has {} values, but the checkpoint takes at most {}; choose fewer with {}, start from a wider "
            "checkpoint, or add --from-scratch to train a wider model from random weights",
            data::key_of(*slices), data::width_of(*slices), most, flag);
  }
  job.settings.from_scratch ? randomize(*job.trainable, job.settings.seed) : start_fresh_weights(job.trainable->base);
}

std::vector<std::pair<std::string, Dims>> camera_shapes(const data::Dataset& dataset) {
  std::vector<std::pair<std::string, Dims>> cameras;
  std::set<std::string> names;
  for (const std::string& camera : dataset.selection().cameras) {
    Dims shape = dataset.catalog().find(camera)->shape;
    if (shape.size() == 3 && shape[0] != 3) std::ranges::rotate(shape, shape.end() - 1);
    if (const std::string name = lerobot::camera_name(camera); !names.insert(name).second) {
      fail_in(dataset.catalog().info_file(), "has two names for {:?}; choose with --cameras", name);
    }
    cameras.emplace_back(camera, shape);
  }
  return cameras;
}

lerobot::Files files_for(const Job& job) {
  fit_weights(job);
  TrainingData data{{.cameras = camera_shapes(job.dataset()),
                     .state_dim = job.dataset().frames().state_dim,
                     .action_dim = job.dataset().frames().action_dim,
                     .mode = job.settings.mode,
                     .device = job.options.device.starts_with("cuda") ? "cuda" : "cpu"},
                    job.episodes.modalities};
  if (job.base.embodiment && data.modalities) {
    data.group_statistics = group_statistics(job.settings, job.base, *job.base.embodiment, *data.modalities,
                                             job.episodes.training, job.reporter);
  } else {
    data.normalization = choose_normalization(job.settings, job.base, job.episodes.training, job.reporter);
  }
  return job.trainable->policy_files(data);
}

Checkpoint read_back(const Job& job) {
  const ScratchFolder folder;
  lerobot::write_files(folder.path, job.files);
  // The reader's guesses about these files are no news to the user, since Sinew has just written them.
  const auto warn = [&](const std::string& message) {
    if (!message.starts_with(folder.path.string())) job.reporter.warn(message);
  };
  const Reporter reporter{warn, job.reporter.on_progress};
  CheckpointFiles files(folder.path, reporter);
  Checkpoint checkpoint;
  checkpoint.folder = job.base.folder;
  try {
    job.trainable->load_policy({job.options, Purpose::run, reporter, files, checkpoint});
  } catch (const Error& error) {
    const std::optional<Index> side = job.settings.image_size;
    if (!side && !std::string_view(error.what()).starts_with(folder.path.string())) throw;
    fail("{}the trained policy would not load: {}", side ? fmt::format("with --image-size {}, ", *side) : "",
         replace_all(error.what(), folder.path.string() + "/", ""));
  }
  return checkpoint;
}

std::vector<Size> stated_sizes(const data::Dataset& dataset) {
  std::vector<Size> sizes;
  for (const auto& [camera, shape] : camera_shapes(dataset)) {
    const bool is_usable = shape.size() == 3 && std::ranges::min(shape) > 0 &&
                           std::ranges::max(shape) <= kMaxImageSide && shape[1] * shape[2] <= kMaxImagePixels;
    sizes.push_back(is_usable ? Size{shape[2], shape[1]} : Size{1, 1});
  }
  return sizes;
}

/// The policy takes the cameras in the order in which they were selected.
const std::string& camera_key(const Job& job, std::size_t place) {
  return job.policy.processing.cameras[place].keys[0];
}

/// Returns a frame's observation with black images, which give the same tokens and the same state as its own.
Observation blank_observation(const Job& job, const data::Mixture::Place& place, const std::vector<Size>& sizes) {
  Observation observation = place.dataset.observation_without_images(place.frame);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto [width, height] = sizes[i];
    observation.images[camera_key(job, i)] = {static_cast<int>(width), static_cast<int>(height),
                                              std::vector<std::uint8_t>(3 * width * height)};
  }
  return observation;
}

std::vector<std::int32_t> vocabulary_of(const Job& job) {
  if (!job.policy.model.reads_prompt()) return {};
  std::set<std::int32_t> tokens;
  Observation observation = blank_observation(job, {job.dataset(), 0}, stated_sizes(job.dataset()));
  const Tokenizer& tokenizer = *job.policy.tokenizer;
  for (const data::Dataset* dataset : job.episodes.training.datasets()) {
    for (const auto& [number, text] : dataset->catalog().tasks) {
      observation.prompt = text;
      const Inputs inputs = blaming(fmt::format("{}, task {}", dataset->catalog().root.string(), number),
                                    [&] { return prepare_inputs(job.policy, observation); });
      // The prompt counts untruncated too, since a state with fewer digits leaves room for more of it.
      for (const Tokens& some : {inputs.tokens, tokenizer.encode(inputs.frame.prompt, Specials::matched)}) {
        tokens.insert(some.begin(), some.end());
      }
    }
  }
  for (const std::string& text : job.trainable->state_texts()) {
    const Tokens some = tokenizer.encode(text, Specials::matched);
    tokens.insert(some.begin(), some.end());
  }
  return {tokens.begin(), tokens.lower_bound(static_cast<std::int32_t>(job.policy.model.vocabulary))};
}

std::vector<float> augmented(const CameraView& view, std::uint64_t seed) {
  std::vector<float> image = render(*view.image, view.plan);
  const Size size{view.plan.width(), view.plan.height()};
  const bool is_wrist = ascii_lower(view.camera).find("wrist") != std::string::npos;
  data::augment(image, size, data::draw_augmentation(seed, size, is_wrist), view.plan.levels);
  return cut_into_patches(image, view.plan);
}

Index pinned_actions(const Job& job, std::uint64_t seed, Index position) {
  return static_cast<Index>(split_mix(split_mix(seed, ~1ULL), position) % (job.base.max_delay + 1));
}

/// Returns the first of a chunk's actions that counts towards the loss, and the end of those that do.
std::pair<Index, Index> counted_actions(const Job& job, const Draw& draw) {
  if (!job.base.masks_loss) return {0, job.policy.processing.horizon};
  const auto [dataset, frame] = draw.episodes->locate(draw.frame);
  return {draw.pinned_actions,
          std::clamp(dataset.frames_left(frame), draw.pinned_actions, job.policy.processing.horizon)};
}

}  // namespace

Job::Job(const std::string& checkpoint, const Options& options, const Settings& settings)
    : options(options),
      reporter(reporter_of(options)),
      trainable(open_base(checkpoint, options, settings)),
      base(trainable->base),
      settings(with_defaults(settings, base)),
      optimizer(this->settings, base.optimizer),
      episodes(this->settings, base, reporter),
      files(files_for(*this)),
      policy(read_back(*this)),
      vocabulary(vocabulary_of(*this)),
      warn_(reporter) {}

Draw Job::draw_at(Index position) const {
  const Index frame =
      episodes.training.frame_at(position, settings.shuffles ? std::optional(settings.seed) : std::nullopt);
  return {&episodes.training,
          frame,
          frame,
          pinned_actions(*this, settings.seed, position),
          split_mix(split_mix(settings.seed, ~2ULL), position) | 1,
          settings.augments ? std::optional(split_mix(~settings.seed, position)) : std::nullopt};
}

std::vector<Draw> Job::validation_draws(Index most) const {
  std::vector<Draw> draws;
  for (const Index frame : data::spread_frames(episodes.validation.frames(), most)) {
    draws.push_back({&episodes.validation, frame, episodes.training.frames() + frame, pinned_actions(*this, 0, frame)});
  }
  return draws;
}

double Job::loss_scale(std::span<const Draw> draws) const {
  Index counted = 0;
  for (const Draw& draw : draws) {
    const auto [first, end] = counted_actions(*this, draw);
    counted += end - first;
  }
  return static_cast<double>(std::ssize(draws) * policy.processing.horizon) /
         static_cast<double>(std::max<Index>(counted, 1));
}

Observation Job::observation(const Draw& draw, data::Decoder& decoder) const {
  const auto [own, frame] = draw.episodes->locate(draw.frame);
  Observation observation = own.observation(frame, decoder);
  const std::map<std::string, Image> images = std::exchange(observation.images, {});
  for (std::size_t i = 0; i < own.selection().cameras.size(); ++i) {
    observation.images[camera_key(*this, i)] = images.at(own.selection().cameras[i]);
  }
  return observation;
}

Example Job::example(const Draw& draw, data::Decoder& decoder) const {
  return blaming(draw.episodes->name_of(draw.frame),
                 [&] { return example_of(draw, observation(draw, decoder), /*renders=*/true); });
}

Example Job::example_without_images(const Draw& draw, const std::vector<Size>& sizes) const {
  const data::Mixture::Place place = draw.episodes->locate(draw.frame);
  const Observation blank = blank_observation(*this, place, sizes.empty() ? stated_sizes(place.dataset) : sizes);
  return blaming(draw.episodes->name_of(draw.frame), [&] { return example_of(draw, blank, /*renders=*/false); });
}

Example Job::example_of(const Draw& draw, const Observation& observation, bool renders) const {
  Example example;
  example.cache_key = draw.cache_key;
  Inputs inputs = prepare_inputs(policy, observation);
  for (const std::string& warning : inputs.warnings) {
    warn_(policy.model.reads_prompt()
              ? fmt::format("some prompts are cut to the checkpoint's {} tokens", policy.processing.max_tokens)
              : warning);
  }
  for (CameraView& view : inputs.views) {
    std::vector<float> patches;
    if (renders) {
      patches =
          draw.augmentation ? augmented(view, split_mix(*draw.augmentation, example.images.size())) : view.patches();
    }
    example.images.push_back({std::move(patches), std::move(view.feed)});
    example.image_sizes.push_back({view.image->width, view.image->height});
  }
  example.feed = std::move(inputs.feed);
  if (policy.model.reads_prompt()) renumber_tokens(example.feed);
  add_targets(draw, inputs.frame, example.feed);
  return example;
}

void Job::renumber_tokens(Feed& feed) const {
  Tokens places;
  for (const float token : feed.tensors.at(kTokensInput).floats()) {
    const auto found = std::ranges::lower_bound(vocabulary, static_cast<std::int32_t>(token));
    if (found == vocabulary.end() || *found != static_cast<std::int32_t>(token)) {
      fail_in(base.tokenizer_file,
              "joins the state's numbers into the token {}, which the model's own tokenizer never does", token);
    }
    places.push_back(static_cast<std::int32_t>(found - vocabulary.begin()));
  }
  feed.tensors[kTokensInput] = id_column(places);
}

void Job::add_targets(const Draw& draw, Frame& frame, Feed& feed) const {
  const Index horizon = policy.processing.horizon;
  const auto [dataset, own] = draw.episodes->locate(draw.frame);
  frame.actions = dataset.actions(own, horizon);
  for (const Transform& transform : std::views::reverse(policy.processing.after)) transform.undo(frame);
  trainable->add_targets({frame.actions, std::min(horizon, dataset.frames_left(own)), draw.dropout_seed}, feed);
  feed.tensors[graph::kSeedInput] = {DType::i32, {1, 2}, std::as_bytes(std::span(&draw.dropout_seed, 1))};

  const auto [first, end] = counted_actions(*this, draw);
  std::vector<float> counted(horizon);
  std::fill(counted.begin() + first, counted.begin() + end, 1);
  feed.tensors[kCountedInput] = {{horizon, 1}, counted};
  std::vector<std::int32_t> pinned(horizon);
  std::fill_n(pinned.begin(), draw.pinned_actions, 1);
  feed.tensors[kPinnedInput] = id_column(pinned);
}

}  // namespace sinew::train
