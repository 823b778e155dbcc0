#pragma once

namespace sinew::aten {

/// Makes PyTorch build each large CPU tensor from the pages of freed ones. Otherwise the kernel clears new pages for
/// every activation, which takes a quarter of a training step. The peak memory stays that of the live tensors.
void reuse_freed_pages();
/// Gives the unused pages back to the system.
void release_freed_pages();

}  // namespace sinew::aten
