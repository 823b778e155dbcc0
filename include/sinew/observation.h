#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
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
  std::string prompt;                   ///< The instruction, in UTF-8.
  std::vector<float> state;             ///< In robot units.
  std::map<std::string, Image> images;  ///< By camera name.
};

/// Decodes a PNG or JPEG file, upright as its EXIF orientation says.
SINEW_API Image read_image(const std::filesystem::path& file);

/// Reads a JSON file of `prompt`, `state` and `images`. Image paths are relative to it.
/// Any other key gets a warning on standard error.
SINEW_API Observation read_observation(const std::filesystem::path& file);

}  // namespace sinew
