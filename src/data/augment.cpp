#include "data/augment.h"

#include <numbers>
#include <numeric>
#include <utility>

namespace sinew::data {
namespace {

struct Tap {
  Index first, second;
  float share;
};

/// Locates a pixel within a crop that starts at `start`, from its distance to the centre of the whole `side`.
Tap tap_at(float from_centre, Index side, Index start, Index crop) {
  const float zoom = static_cast<float>(crop) / static_cast<float>(side);
  const float at =
      std::clamp((from_centre + static_cast<float>(side) / 2) * zoom - 0.5F, 0.0F, static_cast<float>(crop - 1));
  const auto whole = static_cast<Index>(at);
  return {start + whole, start + std::min(whole + 1, crop - 1), at - static_cast<float>(whole)};
}

/// Crops, scales and rotates in one bilinear resampling. Pixels from outside the frame are 0.
std::vector<float> crop_and_rotate(const std::vector<float>& image, Size size, const Augmentation& a) {
  const double angle = a.degrees * std::numbers::pi / 180;
  const auto [cos, sin] = std::pair(static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle)));
  const float half_width = static_cast<float>(size.width) / 2;
  const float half_height = static_cast<float>(size.height) / 2;
  std::vector<float> result(image.size());
  for (Index y = 0; y < size.height; ++y) {
    for (Index x = 0; x < size.width; ++x) {
      const float u = static_cast<float>(x) + 0.5F - half_width;
      const float v = static_cast<float>(y) + 0.5F - half_height;
      const auto [across, down] = std::pair(u * cos - v * sin, u * sin + v * cos);
      if (std::abs(across) > half_width || std::abs(down) > half_height) continue;
      const Tap column = tap_at(across, size.width, a.left, a.crop.width);
      const Tap row = tap_at(down, size.height, a.top, a.crop.height);
      for (Index plane = 0; plane < 3 * size.height; plane += size.height) {
        const auto along = [&](Index line) {
          const float* levels = &image[(plane + line) * size.width];
          return levels[column.first] + (levels[column.second] - levels[column.first]) * column.share;
        };
        const float upper = along(row.first);
        result[(plane + y) * size.width + x] = upper + (along(row.second) - upper) * row.share;
      }
    }
  }
  return result;
}

}  // namespace

Augmentation draw_augmentation(std::uint64_t seed, Size size, bool is_wrist) {
  auto next = [seed, count = std::uint64_t{0}]() mutable { return as_uniform(split_mix(seed, count++)); };
  const auto about_one = [&](double most) { return static_cast<float>(1 + most * (2 * next() - 1)); };
  Augmentation drawn{
      .crop = size, .brightness = about_one(0.3), .contrast = about_one(0.4), .saturation = about_one(0.5)};
  if (is_wrist) return drawn;
  for (const auto& [start, crop] : {std::pair(&drawn.left, &drawn.crop.width), {&drawn.top, &drawn.crop.height}}) {
    const Index side = std::exchange(*crop, std::max<Index>(1, *crop * 95 / 100));
    *start = static_cast<Index>(next() * static_cast<double>(side - *crop + 1));
  }
  drawn.degrees = 10 * next() - 5;
  return drawn;
}

void augment(std::vector<float>& image, Size size, const Augmentation& augmentation, const Levels& levels) {
  constexpr float kWhite = 255;
  const Index pixels = size.width * size.height;
  for (Index channel = 0; channel < 3; ++channel) {
    for (float& value : std::span(image).subspan(channel * pixels, pixels)) {
      value = (value * levels.spread[channel] + levels.centre[channel]) / kWhite * augmentation.brightness;
    }
  }
  if (augmentation.crop != size || augmentation.degrees != 0) image = crop_and_rotate(image, size, augmentation);
  const auto mean =
      static_cast<float>(std::accumulate(image.begin(), image.end(), 0.0) / static_cast<double>(image.size()));
  for (float& value : image) value = (value - mean) * augmentation.contrast + mean;
  for (Index i = 0; i < pixels; ++i) {
    const float grey = (image[i] + image[pixels + i] + image[2 * pixels + i]) / 3;
    for (Index channel = 0; channel < 3; ++channel) {
      float& value = image[channel * pixels + i];
      const float level = kWhite * std::clamp(grey + (value - grey) * augmentation.saturation, 0.0F, 1.0F);
      value = (level - levels.centre[channel]) / levels.spread[channel];
    }
  }
}

}  // namespace sinew::data
