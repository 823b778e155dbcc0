#include "policy/pixels.h"

#include <array>

#include "formats/image/image.h"

namespace sinew {
namespace {

/// Two neighbours, and the weight of the second.
struct Tap {
  Index low;
  Index high;
  float weight;
};

/// PyTorch's, with half-pixel centres and float32 coordinates.
std::vector<Tap> bilinear_taps(Index from, Index to) {
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  std::vector<Tap> taps;
  for (Index i = 0; i < to; ++i) {
    const float position = std::max(0.0F, std::fma(scale, static_cast<float>(i) + 0.5F, -0.5F));
    const Index low = std::min(static_cast<Index>(position), from - 1);
    taps.push_back({low, std::min(low + 1, from - 1), position - static_cast<float>(low)});
  }
  return taps;
}

float mix(float low, float high, float weight) { return (1 - weight) * low + weight * high; }

}  // namespace

std::vector<float> letterbox(const Image& image, Index size, const std::optional<Normalizer>& normalizer) {
  check_image_size(image.width, image.height);
  if (std::ssize(image.rgb) != Index{3} * image.width * image.height) {
    fail("the image has {} bytes, which is not 3 for each of {}x{} pixels", image.rgb.size(), image.width,
         image.height);
  }
  // Truncated from a double as in Python, which at some sizes makes the long side one short.
  const double ratio = std::max(image.width, image.height) / static_cast<double>(size);
  const std::vector<Tap> across = bilinear_taps(image.width, static_cast<Index>(image.width / ratio));
  const std::vector<Tap> down = bilinear_taps(image.height, static_cast<Index>(image.height / ratio));
  if (across.empty() || down.empty()) {
    fail("the image is too thin: {}x{} pixels leave nothing at {}x{}", image.width, image.height, size, size);
  }
  const bool resized = image.width != size || image.height != size;

  std::vector<float> pixels(3 * size * size, -1.0F);
  for (Index channel = 0; channel < 3; ++channel) {
    std::array<float, 256> levels{};
    for (Index i = 0; i < 256; ++i) {
      const float level = static_cast<float>(i) / 255;
      levels[i] = normalizer ? normalizer->normalize(level, channel) : level;
    }
    const auto along_row = [&](Index y, const Tap& x) {
      const std::uint8_t* row = &image.rgb[3 * y * image.width + channel];
      return mix(levels[row[3 * x.low]], levels[row[3 * x.high]], x.weight);
    };
    Index row_start = (channel * size + (size - std::ssize(down)) / 2) * size + (size - std::ssize(across)) / 2;
    for (const Tap& y : down) {
      float* out = &pixels[std::exchange(row_start, row_start + size)];
      for (const Tap& x : across) {
        const float level = mix(along_row(y.low, x), along_row(y.high, x), y.weight);
        *out++ = (resized ? std::clamp(level, 0.0F, 1.0F) : level) * 2 - 1;
      }
    }
  }
  return pixels;
}

void append_patches(const std::vector<float>& pixels, Index size, const models::PatchGrid& grid,
                    std::vector<float>& patches) {
  for (Index patch = 0; patch < grid.count(); ++patch) {
    const Index corner = (patch / grid.side * size + patch % grid.side) * grid.patch;
    for (Index line = 0; line < 3 * grid.patch; ++line) {
      const auto first = pixels.begin() + corner + (line / grid.patch * size + line % grid.patch) * size;
      patches.insert(patches.end(), first, first + grid.patch);
    }
  }
}

}  // namespace sinew
