// Decides which frame of a video belongs to each row.
#pragma once

#include "data/frames.h"
#include "data/readers.h"

namespace sinew::data {

/// Finds each episode's frames in a camera's videos, and checks that all of them are there.
void check_clips(Catalog& catalog, const Selection& selection, const Frames& frames, Index camera, Findings& findings,
                 const Reporter& reporter);

/// Returns the frame for a row, given its position in the episode and its timestamp.
Index frame_of_row(const raw::Video& video, const Clip& clip, Index row, double time);

}  // namespace sinew::data
