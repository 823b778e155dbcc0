#pragma once

#include <optional>
#include <string_view>

#include "formats/image/resize.h"
#include "sinew/observation.h"

namespace sinew {

constexpr Index kMaxImageSide = 16384;
constexpr Index kMaxImagePixels = Index{1} << 26;

/// Throws Error for an empty or oversized image. Decoders call it before they allocate.
void check_image_size(Index width, Index height);

/// Decodes the bytes of a PNG or JPEG file to upright RGB. As in Pillow's `convert("RGB")`, alpha is dropped and colour
/// profiles are not applied. 16-bit samples keep their high byte.
Image decode_image(std::string_view bytes);

/// Returns the stored size of a PNG or JPEG file without decoding it, or nothing if its header is not as usual.
std::optional<Size> peek_image_size(std::string_view bytes);

std::string encode_png(const Image& image);

/// A decoder's output: the pixels as stored, and the EXIF block that gives their orientation.
struct StoredImage {
  Image image;
  std::string exif;
};

StoredImage decode_png(std::string_view bytes);
StoredImage decode_jpeg(std::string_view bytes);

}  // namespace sinew
