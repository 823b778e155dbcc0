#include "sinew/observation.h"

#include <limits>

#include "base/reporter.h"
#include "base/text.h"
#include "formats/json.h"

namespace sinew {

Observation read_observation(const Path& file) {
  constexpr Index kMaxImages = 64;
  const Json json = Json::read(file, kMiB);
  Observation observation{.prompt = json["prompt"].string()};
  for (const Json& item : json["state"].items()) {
    if (std::abs(item.number()) > std::numeric_limits<float>::max()) item.refuse("is not finite in float32");
    observation.state.push_back(static_cast<float>(item.number()));
  }

  const auto images = json["images"].members();
  if (std::ssize(images) > kMaxImages) json["images"].refuse(fmt::format("is past the limit of {} images", kMaxImages));
  for (const auto& [camera, path] : images) {
    if (path.string().empty() || path.string().find('\0') != std::string::npos) path.refuse("must be a file's path");
    observation.images[camera] = blaming(file, [&] { return read_image(file.parent_path() / path.string()); });
  }

  for (const auto& [key, value] : json.members()) {
    if (!is_one_of(key, {"prompt", "state", "images"})) {
      Reporter().warn(fmt::format("{}: {:?} is not part of an observation, and is not used", file.string(), key));
    }
  }
  return observation;
}

}  // namespace sinew
