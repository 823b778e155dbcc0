// A run's folder may hold the user's files too, so a run replaces and deletes only what Sinew made.
#pragma once

#include "base/reporter.h"
#include "checkpoints/lerobot/writer.h"

namespace sinew::train {

/// Returns true unless a file without these marks is in the way, of which it then warns.
bool may_replace(const Path& file, std::initializer_list<std::string_view> marks, const Reporter& reporter);

/// Deletes the folders of saves that were interrupted.
void remove_unfinished_saves(const Path& output);
void remove_state(const Path& step);
/// `files` are those of the policy, apart from its weights.
void remove_step(const Path& step, const lerobot::Files& files);

/// Tells whether a link beside a step's folder points at it.
bool is_linked(const Path& step);
/// Points a link beside a step's folder at that folder. A real folder of the link's name is moved aside.
void link_step(const Path& step, const std::string& name, const Reporter& reporter);

}  // namespace sinew::train
