#include "cli/commands/train/train.h"

#include "cli/commands/commands.h"
#include "cli/support/dataset_flags.h"
#include "cli/support/loading.h"
#include "cli/support/python_backend.h"
#include "cli/support/simulator.h"
#include "cli/support/tracing_flags.h"
#include "processing/processing.h"

namespace sinew::cli {
namespace {

int run_train(const TrainArguments& arguments) {
  const train::Settings& s = arguments.training;
  if (s.mode != "lora" && arguments.parser->count("--lora-rank") + arguments.parser->count("--lora-alpha") != 0) {
    fail("--lora-rank and --lora-alpha need --mode lora");
  }
  if (!s.mode.empty() && s.mode != "full" && s.from_scratch) {
    fail("--from-scratch needs --mode full, or random weights would stay frozen");
  }
  if (!s.dataset_weights.empty() && s.dataset_weights.size() != s.datasets.size()) {
    fail("--dataset-weights has {} numbers, but there are {} datasets", s.dataset_weights.size(), s.datasets.size());
  }
  if (s.datasets.size() > 1 && s.normalize_by == "dataset") {
    fail("--normalize-by dataset takes the statistics of one dataset, but there are {}", s.datasets.size());
  }
  if (s.is_sharded && s.batch_size == 0) {
    fail("--fsdp needs a number as --batch-size, since its ranks cannot try sizes apart");
  }
  if (s.is_sharded && arguments.dumping) fail("--fsdp cannot dump, because no rank has all the gradients");
  return run_training(arguments);
}

void add_model_flags(CLI::App& command, TrainArguments& arguments) {
  train::Settings& s = arguments.training;
  command.option_defaults()->group("MODEL");
  add_choice(
      command, "--mode", s.mode, {"full", "frozen-vision", "expert", "lora"},
      "Train all weights (full), all but the vision encoder (frozen-vision), only the action expert (expert), or "
      "LoRA adapters (lora). The default is full for π0, π0.5 and ACT, and expert for GR00T and usually for SmolVLA.");
  add_number<Index>(command, "--lora-rank", s.lora_rank, 1, 1024,
                    "Set the rank of the LoRA adapters. The default is 16.");
  add_number(command, "--lora-alpha", s.lora_alpha, 1e-6, 1e6,
             "Scale the adapters by this number divided by the rank. The default is the rank.");
  command.add_flag("--from-scratch", s.from_scratch,
                   "Start from random weights, and take only the architecture from the checkpoint.");
  add_number<Index>(command, "--horizon", s.horizon, 1, kMaxHorizon,
                    "Predict this many actions at a time. The default is the checkpoint's number.");
  add_number<Index>(
      command, "--image-size", s.image_size, 1, 2048,
      "For SmolVLA, resize the images to squares of this many pixels. The default is the checkpoint's size.");
  add_number<Index>(command, "--rtc-max-delay", s.max_delay, 0, kMaxHorizon,
                    "Train a π0.5 for the trained mode of real-time chunking, with delays of up to this many actions.");
  command.add_flag_function(
      "--relative-actions,!--absolute-actions", [&s](std::int64_t count) { s.relative_actions = count > 0; },
      "Learn the actions as offsets from the robot's state, or as absolute values. The default is what the checkpoint "
      "does.");
  add_choice(command, "--normalize-by", s.normalize_by, {"frames", "dataset", "checkpoint"},
             "Compute the normalisation statistics from the training frames, or use those stored in the dataset or in "
             "the checkpoint. The default is frames.");
  add_choice(command, "--dtype", s.dtype, {"float32", "bfloat16"},
             "Save the weights in this type. The default is float32 for ACT, bfloat16 for GR00T, and otherwise the "
             "type of the starting checkpoint.");
  add_loading_flag(command, arguments.options, "tokenizer");
  add_loading_flag(command, arguments.options, "backbone")
      ->description(
          "For SmolVLA and GR00T, read the config and the tokenizer of the vision-language backbone from this folder.");
  add_loading_flag(command, arguments.options, "embodiment")
      ->description("For GR00T, train the robot with this tag. The default is new_embodiment.");
  add_text(
      command, "--modality-config", s.modality_config, "FILE",
      "For GR00T, read the cameras and the groups of the state and the actions from this JSON file. The default is "
      "to use all that the dataset has.");
  add_loading_flag(command, arguments.options, "preprocessing")
      ->check(CLI::IsMember({"groot-letterbox", "groot-no-letterbox"}))
      ->description("For GR00T, pad the images to squares or leave them. The default is groot-letterbox.");
  add_loading_flag(command, arguments.options, "base");
  add_loading_flag(command, arguments.options, "robot")
      ->type_name("FILE")
      ->description("For an openpi LoRA checkpoint, read its lora_scale from this JSON robot file.");
}

void add_batch_flags(CLI::App& command, TrainArguments& arguments) {
  train::Settings& s = arguments.training;
  command.option_defaults()->group("BATCH AND DEVICE");
  add_number<Index>(command, "--batch-size", s.batch_size, 0, 65536,
                    "Process this many samples at once on each device. With auto, Sinew picks the fastest size that "
                    "fits in memory. The default is 8.")
      ->type_name("N|auto")
      ->transform([](const std::string& text) {
        if (text == "auto") return std::string("0");
        if (text.find_first_not_of("0123456789") != text.npos || text.find_first_not_of('0') == text.npos) {
          fail("--batch-size must be auto, or a whole number from 1 on, but is {:?}", text);
        }
        return text;
      });
  CLI::Option* accumulate =
      add_number<Index>(command, "--accumulate", s.accumulate, 1, 4096,
                        "Accumulate the gradients of this many batches in each step. The default is 1.");
  add_number<Index>(command, "--total-batch", s.total_batch, 1, 1 << 20,
                    "Set the number of samples in each step, over all devices, instead of giving --accumulate.")
      ->excludes(accumulate);
  command.add_flag("--fsdp", s.is_sharded,
                   "With several ranks, keep each weight and its gradient on only one of them (fully sharded data "
                   "parallelism). This implies --recompute.");
  command.add_flag("--recompute", s.recompute,
                   "Use gradient checkpointing, which needs far less memory and about a third more computation.");
  add_number(command, "--cache-gb", s.cache_gigabytes, 0.0, 1e6,
             "Use up to this many GB in $TMPDIR to keep each frame's results of the frozen parts, so that later epochs "
             "skip them. 0 switches that off. The default is half of the free space.");

  add_loading_flag(command, arguments.options, "device");
  add_loading_flag(command, arguments.options, "precision")
      ->check(CLI::IsMember({"f32", "bf16"}))
      ->description(
          "Compute the matmuls in this precision. The trained weights stay in f32. The default is f32 on a CPU, and "
          "bf16 on other devices.");
  add_loading_flag(command, arguments.options, "threads")
      ->description("Let PyTorch use this many CPU threads. The default is this process's share of the cores.");
  add_number(command, "--workers", s.workers, 1, 256,
             "Load the data with this many threads. The default is this process's share of the cores, up to 12.");
}

void add_dataset_list_flags(CLI::App& command, train::Settings& s) {
  command
      .add_option("--dataset", s.datasets,
                  "Train on this dataset, in LeRobot's format v2.0, v2.1 or v3.0. Give a folder or a Hugging Face id, "
                  "and repeat the flag to train on several.")
      ->type_name("DIR")
      ->allow_extra_args(false)
      ->each([](const std::string& name) {
        if (name.empty()) fail("--dataset must not be empty");
      })
      ->required();
  command
      .add_option("--dataset-weights", s.dataset_weights,
                  "Draw from the datasets in these proportions. By default, every frame is drawn equally often.")
      ->type_name("X,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->each([](const std::string& text) {
        const double weight = std::strtod(text.c_str(), nullptr);
        if (std::isnan(weight) || weight < 1e-9 || weight > 1e9) {
          fail("--dataset-weights must be positive numbers, but has {:?}", text);
        }
      })
      ->group(kDatasetGroup);
}

void add_validation_flags(CLI::App& command, TrainArguments& arguments) {
  train::Settings& s = arguments.training;
  command.option_defaults()->group("VALIDATION (at each save)");
  CLI::Option* held_out = add_text(command, "--validation-episodes", s.validation_episodes, "0-4|10%",
                                   "Do not train on these episodes, or on this share of them. Measure the loss and the "
                                   "action error on them, and keep the checkpoint with the lowest loss.");
  add_number<Index>(command, "--validation-frames", s.validation_frames, 1, 100'000,
                    "Measure the loss on up to this many frames, and the action error on a sixteenth as many. The "
                    "default is 256.")
      ->needs(held_out);
  CLI::Option* env = add_text(command, "--eval-env", arguments.eval_env, "NAME",
                              "Measure the success rate in this simulated environment, as `sinew eval` does.");
  add_number<Index>(command, "--eval-episodes", arguments.eval_episodes, 1, kMaxEpisodes,
                    "Run this many episodes there. The default is 10.")
      ->needs(env);
}

void add_optimizer_flags(CLI::App& command, train::Settings& s) {
  command.option_defaults()->group(
      "OPTIMISER (AdamW; the defaults are upstream's for the model, or those in its checkpoint)");
  add_number(command, "--learning-rate", s.learning_rate, 0.0, 1e30,
             "Set the peak learning rate. The default is 2.5e-5 for π, 1e-4 for SmolVLA and GR00T, and 1e-5 for ACT.");
  add_number(command, "--final-learning-rate", s.final_learning_rate, 0.0, 1e30,
             "Decay to this learning rate. By default, only ACT keeps its rate constant.");
  add_number<Index>(command, "--warmup-steps", s.warmup_steps, 0, kMaxCount, "Warm up linearly for this many steps.");
  add_number<Index>(command, "--decay-steps", s.decay_steps, 1, kMaxCount, "End the cosine decay at this step.");
  add_number(command, "--weight-decay", s.weight_decay, 0.0, 1e3, "Set the weight decay.");
  add_number(command, "--clip", s.clip, 0.0, 1e30, "Clip the gradient to this L2 norm, or not at all if it is 0.");
  add_number(
      command, "--ema", s.ema, 0.0, 0.999999,
      "Save an exponential moving average of the weights, with this decay. The default is 0, which switches it off.");
}

}  // namespace

void add_train_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] = add_command(
      app, invocation, run_train,
      {.name = "train",
       .summary = "Train π0, π0.5, SmolVLA, ACT or GR00T on a LeRobot dataset.",
       .details = "Training needs PyTorch and the dataset readers, so run `sinew build-torch` and `sinew build-data` "
                  "once first. If training is interrupted, run the same command again to resume.",
       .examples = {"sinew train CHECKPOINT --dataset DIR --output run --train-steps 3000 --device cuda",
                    "sinew train timm/resnet18.tv_in1k --dataset DIR --output new-act --train-steps 100000"}});
  arguments.parser = &command;
  arguments.options.backend = python_backend().name;  // The optimiser runs in Python.
  train::Settings& s = arguments.training;
  add_checkpoint_flags(command, arguments);
  add_dataset_list_flags(command, s);
  add_text(command, "--output", s.output, "DIR",
           "Save the checkpoints, a page of curves and the TensorBoard log in this folder.")
      ->required();
  add_number<Index>(command, "--train-steps", s.steps, 1, kMaxCount, "Train for this many optimiser steps.")
      ->required();
  add_number<Index>(command, "--save-every", s.save_every, 1, kMaxCount,
                    "Save a checkpoint after every N steps. The default is 1000.");
  add_number<Index>(command, "--keep", s.keep, 1, kMaxCount,
                    "Keep only the newest N checkpoints, and the best one. The default is to keep all.");
  command.add_flag("--allow-changes", s.allows_changes,
                   "Resume even if the episodes, the seed or the learning rates have changed.");
  add_number<std::uint64_t>(command, "--seed", s.seed, 0, UINT64_MAX,
                            "Draw the order of the frames, the noise, the dropout and the augmentation from this "
                            "seed. The default is 0.");
  command.add_flag(
      "--dry-run", s.is_dry_run,
      "Do not train. Check the checkpoint and the dataset, and time the data loader for up to 10 seconds.");
  add_column_flags(command, s.choices,
                   "Use these cameras, in the order in which the model takes them. The default is all.");
  add_episode_flags(command, s.choices);
  add_number<Index>(command, "--frame-stride", s.frame_stride, 1, 1'000'000,
                    "Start samples only at every Nth frame of an episode, beginning with its first. Each sample still "
                    "has its whole chunk. The default is 1.")
      ->group(kDatasetGroup);
  command
      .add_flag("--augment", s.augments,
                "Apply random crops, rotations and colour jitter to the images, as openpi does.")
      ->group(kDatasetGroup);
  command.add_flag_callback(
             "--no-shuffle", [&s] { s.shuffles = false; }, "Take the frames in their recorded order.")
      ->group(kDatasetGroup);
  add_model_flags(command, arguments);
  add_validation_flags(command, arguments);
  add_batch_flags(command, arguments);
  add_optimizer_flags(command, s);
  add_profiling_flags(command, arguments);
  add_dump_flags(command, arguments);
}

}  // namespace sinew::cli
