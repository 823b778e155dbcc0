// Every step rounds to bytes, as in Isaac-GR00T. Python's `round`, like `lrint`, sends ties to the even side.
#include "formats/image/image.h"
#include "formats/image/resize.h"
#include "policy/groot/groot.h"

namespace sinew::groot {
namespace {

constexpr Index kTokenSide = 2 * models::groot::kPatch;

struct Size {
  Index width;
  Index height;

  template <class Change>
  Size each(const Change& change) const {
    return {static_cast<Index>(change(static_cast<double>(width))),
            static_cast<Index>(change(static_cast<double>(height)))};
  }
};

Size scaled(Size size, Index short_side) {
  const double scale = static_cast<double>(short_side) / static_cast<double>(std::min(size.width, size.height));
  return size.each([&](double side) { return std::lrint(side * scale); });
}

Size cropped(Size size, double fraction) {
  return size.each([&](double side) { return std::max(1.0, std::floor(side * fraction)); });
}

/// The nearest whole number of tokens, and four at least.
Size in_tokens(Size size) {
  const Size nearest = size.each([](double side) { return std::max(1L, std::lrint(side / kTokenSide)); });
  if (nearest.width * nearest.height >= 4) return nearest;
  const double zoom = std::sqrt(4.0 * kTokenSide * kTokenSide / static_cast<double>(size.width * size.height));
  return size.each([&](double side) { return std::ceil(side * zoom / kTokenSide); });
}

Size size_of(const Image& image) { return {image.width, image.height}; }

Image with_short_side(const Image& image, Index side) {
  const Size size = scaled(size_of(image), side);
  return resize_like_opencv(image, size.width, size.height);
}

Image centred(const Image& image, Size size) {
  return crop(image, (image.width - size.width) / 2, (image.height - size.height) / 2, size.width, size.height);
}

}  // namespace

Image ImagePipeline::apply(Image image) const {
  const auto [shorter, longer] = std::minmax<Index>({image.width, image.height});
  if (letterboxes) {
    blaming("padded to a square", [&] { check_image_size(longer, longer); });
    image = centred(image, {longer, longer});
  } else if (longer > kMaxAspect * shorter) {
    fail("the image has {}x{} pixels, but without letterboxing one side may be at most {} times the other", image.width,
         image.height, kMaxAspect);
  }
  image = with_short_side(image, short_side);
  image = with_short_side(centred(image, cropped(size_of(image), crop_fraction)), short_side);
  const Size tokens = in_tokens(size_of(image));
  return resize_like_pillow(image, tokens.width * kTokenSide, tokens.height * kTokenSide, Filter::bicubic);
}

Index ImagePipeline::max_tokens() const {
  // Cropping rounds, so a longer image need not give more.
  Index most = 0;
  for (Index longer = short_side; longer <= (letterboxes ? 1 : kMaxAspect) * short_side; ++longer) {
    const Size tokens = in_tokens(scaled(cropped({longer, short_side}, crop_fraction), short_side));
    most = std::max(most, tokens.width * tokens.height);
  }
  return most;
}

std::string ImagePipeline::describe() const {
  return fmt::format(
      "any size, {}resized to a short side of {}, cropped to the middle {:.4g}%, and resized to a multiple of {}",
      letterboxes ? "padded to a square, " : "", short_side, 100 * crop_fraction, kTokenSide);
}

}  // namespace sinew::groot
