#pragma once

#include "policy/checkpoint_files.h"

namespace sinew {

/// The tokenizer's file. If the user's `choice` (a file, a folder or a hub id) is empty, it looks in the checkpoint,
/// then for `named`, the tokenizer that the checkpoint names: as a folder, in the Hugging Face cache, and on the hub.
Path find_tokenizer(const std::string& choice, CheckpointFiles& files, const std::string& named,
                    const Reporter& reporter);

}  // namespace sinew
