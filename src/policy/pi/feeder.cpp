// From images and the prompt to the inputs of π0's and π0.5's graph.
#include <array>

#include "formats/image/resize.h"
#include "policy/pi/pi.h"

namespace sinew::pi {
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

class PiFeeder final : public Feeder {
 public:
  PiFeeder(const Setup& setup, const models::PatchGrid& grid)
      : setup_(setup), grid_(grid), size_(setup.config.image_size) {}

  View view(const Image& image, const Camera& camera) const override {
    // Truncated from a double as in Python, which at some sizes makes the long side one short.
    const double ratio = std::max(image.width, image.height) / static_cast<double>(size_);
    const auto width = static_cast<Index>(image.width / ratio);
    const auto height = static_cast<Index>(image.height / ratio);
    if (width == 0 || height == 0) {
      fail("the image is too thin: {}x{} pixels leave nothing at {}x{}", image.width, image.height, size_, size_);
    }
    if (!setup_.profile.resizes_with_pillow) return letterbox(image, width, height, camera);
    return letterbox(resize_like_pillow(image, width, height, Filter::bilinear), width, height, camera);
  }

  void feed(const Tokenizer& tokenizer, Inputs& inputs) const override {
    tokenize(tokenizer, inputs);
    for (View& view : inputs.views) view.feed.tensors = {patches_of(view)};
    inputs.feed = {{std::ssize(inputs.views), std::ssize(inputs.tokens)}, {id_column(inputs.tokens)}};
    if (setup_.is_pi05()) return;
    inputs.denoising[models::kStateInput] = padded_row(inputs.frame.state, setup_.config.padded_state_dim);
  }

 private:
  /// Resizes with no antialiasing, and pads to a square.
  View letterbox(const Image& image, Index width, Index height, const Camera& camera) const {
    const Profile& profile = setup_.profile;
    const std::vector<Tap> across = bilinear_taps(image.width, width);
    const std::vector<Tap> down = bilinear_taps(image.height, height);
    const Index sides = profile.centres_images ? 2 : 1;
    // Since 0.4, LeRobot keeps what it resized between its padding and white. That shows if images are normalised.
    const bool clamps = profile.centres_images && (image.width != size_ || image.height != size_);

    View view{.width = size_, .height = size_, .values = std::vector<float>(3 * size_ * size_, profile.padding)};
    for (Index channel = 0; channel < 3; ++channel) {
      std::array<float, 256> levels{};
      for (Index i = 0; i < 256; ++i) {
        const float level = static_cast<float>(i) / 255;
        levels[i] = camera.normalizer ? static_cast<float>(camera.normalizer->normalize(level, channel)) : level;
      }
      const auto along_row = [&](Index y, const Tap& x) {
        const std::uint8_t* row = &image.rgb[3 * y * image.width + channel];
        return mix(levels[row[3 * x.low]], levels[row[3 * x.high]], x.weight);
      };
      Index row_start = (channel * size_ + (size_ - height) / sides) * size_ + (size_ - width) / sides;
      for (const Tap& y : down) {
        float* out = &view.values[std::exchange(row_start, row_start + size_)];
        for (const Tap& x : across) {
          const float value = mix(along_row(y.low, x), along_row(y.high, x), y.weight) * 2 - 1;
          *out++ = clamps ? std::clamp(value, profile.padding, 1.0F) : value;
        }
      }
    }
    return view;
  }

  Tensor patches_of(const View& view) const {
    std::vector<float> patches;
    for (Index patch = 0; patch < grid_.count(); ++patch) {
      const Index corner = (patch / grid_.side * size_ + patch % grid_.side) * grid_.patch;
      for (Index line = 0; line < 3 * grid_.patch; ++line) {
        const auto first = view.values.begin() + corner + (line / grid_.patch * size_ + line % grid_.patch) * size_;
        patches.insert(patches.end(), first, first + grid_.patch);
      }
    }
    return {{std::ssize(patches)}, patches};
  }

  void tokenize(const Tokenizer& tokenizer, Inputs& inputs) const {
    const std::string_view prompt = inputs.frame.prompt;
    const bool as_openpi = setup_.has_openpi_prompt();
    // openpi encodes the closing newline on its own.
    const std::size_t split = prompt.size() - (as_openpi && !setup_.state_in_prompt ? 1 : 0);
    inputs.tokens = tokenizer.encode(prompt.substr(0, split), as_openpi ? Specials::spelled : Specials::matched);
    const Tokens end = tokenizer.encode(prompt.substr(split), Specials::spelled);
    inputs.tokens.insert(inputs.tokens.end(), end.begin() + 1, end.end());

    const Index limit = setup_.config.max_tokens;
    if (std::ssize(inputs.tokens) <= limit) return;
    const std::string excess =
        fmt::format("the prompt has {} tokens, but this checkpoint takes {}", inputs.tokens.size(), limit);
    if (!setup_.truncates_prompt) fail("{} and does not truncate", excess);
    inputs.warnings.push_back(excess + "; it is truncated" +
                              (setup_.state_in_prompt ? " at its end, where the state is" : ""));
    inputs.tokens.resize(limit);
  }

  Setup setup_;
  models::PatchGrid grid_;
  Index size_;
};

}  // namespace

std::unique_ptr<Feeder> make_feeder(const Setup& setup, const models::PatchGrid& grid) {
  return std::make_unique<PiFeeder>(setup, grid);
}

}  // namespace sinew::pi
