// The messages of openpi's policy server.
#pragma once

#include "checkpoints/checkpoint.h"
#include "serve/job.h"

namespace sinew::serve::openpi {

/// Encodes the metadata that the server sends when a client connects.
std::string metadata(const Checkpoint& checkpoint);
/// Returns what the metadata says about the policy, under its key "sinew".
nlohmann::ordered_json describe(const Checkpoint& checkpoint);

/// Decodes a request into `job`, which then points into `bytes`.
void read_request(std::string_view bytes, Job& job);

/// Encodes the reply to a job that succeeded.
std::string reply(const Job& job, std::optional<double> previous_seconds);

}  // namespace sinew::serve::openpi
