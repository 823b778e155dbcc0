// The interface between the engine and a model family. Only families/table.cpp knows the implementations.
#pragma once

#include "checkpoints/layout.h"
#include "families/trainable.h"

namespace sinew {

/// Gives the name by which a framework's config calls a model. The name is empty if the framework stores none.
struct ModelType {
  Framework framework;
  std::string_view name;
};

/// A tiny checkpoint with random weights that `sinew doctor` runs. Its paths are relative to Sinew's installed files.
struct SelfTest {
  std::string_view model;
  /// This folder holds checkpoint/, observation.json, noise.npy if the model takes noise, and the actions.npy that
  /// upstream or an oracle gave.
  std::string_view folder;
  std::string_view tokenizer;
  std::string_view backbone;
  std::string_view preprocessing;
  double tolerance;  ///< In float32, no action may be off by more than this.
};

struct Family {
  std::vector<std::string_view> models;          ///< Messages call the family's models by these names.
  std::vector<ModelType> types;                  ///< A checkpoint of one of these types belongs to the family.
  std::vector<std::string_view> unused_options;  ///< These loading options mean nothing to the family.
  /// Fills in the checkpoint's processing, model and input builder.
  void (*load)(const Loading& loading, const Layout& layout);
  std::unique_ptr<Trainable> (*open_for_training)(const Loading& loading, const Layout& layout,
                                                  const BaseOverrides& overrides);
  /// Training can also start from a Hugging Face model that has no action head yet. Its config gives one of these as
  /// its `model_type`, or as its `architecture` if it is from timm.
  std::vector<std::string_view> backbone_types;
  std::vector<SelfTest> self_tests;
};

}  // namespace sinew
