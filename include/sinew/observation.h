#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sinew/error.h"

namespace sinew {

/// 8-bit RGB of any size, row by row from the top, with no padding.
struct Image {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> rgb;
};

/// What the robot senses, and what it is asked to do.
struct Observation {
  std::optional<std::string> prompt;    ///< The instruction, in UTF-8. It is needed unless the robot has a default.
  std::vector<float> state;             ///< In robot units.
  std::map<std::string, Image> images;  ///< By camera name.
  /// In place of `state`, its groups by name.
  std::map<std::string, std::vector<float>> state_groups;
  /// For GR00T. If it is set, a policy that was loaded for another embodiment refuses the observation.
  std::string embodiment;
};

/// Decodes a PNG or JPEG file, upright as its EXIF orientation says.
SINEW_API Image read_image(const std::filesystem::path& file);

/// Reads a JSON file of `prompt`, `state`, `images` and `embodiment`. Image paths are relative to it.
/// Any other key gets a warning on standard error.
SINEW_API Observation read_observation(const std::filesystem::path& file);

}  // namespace sinew
