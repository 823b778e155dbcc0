#include "formats/image/image.h"

#include "base/file.h"

namespace sinew {
namespace {

constexpr Index kMaxFileBytes = 256 * kMiB;

/// Returns the orientation tag of an EXIF block, from 1 to 8. The default is 1, which means upright.
Index exif_orientation(std::string_view exif) {
  constexpr Index kOrientationTag = 0x0112;
  constexpr Index kEntryBytes = 12;
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](Index at, Index bytes) {
    Index value = 0;
    for (Index i = 0; i < bytes && at + bytes <= std::ssize(exif); ++i) {
      value = value << 8 | static_cast<std::uint8_t>(exif[at + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const Index directory = number(4, 4);
  for (Index i = 0, count = number(directory, 2); i < count; ++i) {
    const Index entry = directory + 2 + i * kEntryBytes;
    const Index value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

Image upright(Image stored, Index orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{transposed ? stored.height : stored.width, transposed ? stored.width : stored.height};
  image.rgb.resize(stored.rgb.size());
  auto out = image.rgb.begin();
  for (Index y = 0; y < image.height; ++y) {
    for (Index x = 0; x < image.width; ++x) {
      const auto [u, v] = transposed ? std::pair(y, x) : std::pair(x, y);
      const Index pixel = (mirror_y ? stored.height - 1 - v : v) * stored.width + (mirror_x ? stored.width - 1 - u : u);
      out = std::copy_n(stored.rgb.begin() + 3 * pixel, 3, out);
    }
  }
  return image;
}

}  // namespace

void check_image_size(Index width, Index height) {
  if (width < 1 || height < 1) fail("the image is empty: {}x{} pixels", width, height);
  if (width > kMaxImageSide || height > kMaxImageSide || width * height > kMaxImagePixels) {
    fail("the image is too large: {}x{} pixels, and the limits are {} a side and {} million in all", width, height,
         kMaxImageSide, kMaxImagePixels / 1'000'000);
  }
}

Image decode_image(std::string_view bytes) {
  const bool png = bytes.starts_with("\x89PNG");
  if (!png && !bytes.starts_with("\xff\xd8")) fail("{}", bytes.empty() ? "is empty" : "is not a PNG or JPEG image");
  StoredImage stored = png ? decode_png(bytes) : decode_jpeg(bytes);
  return upright(std::move(stored.image), exif_orientation(stored.exif));
}

std::optional<Size> peek_image_size(std::string_view bytes) {
  const auto number = [&](Index at, Index count) {
    Index value = 0;
    for (const char byte : bytes.substr(at, count)) value = value << 8 | static_cast<std::uint8_t>(byte);
    return value;
  };
  if (bytes.starts_with("\x89PNG") && bytes.size() >= 24) return Size{number(16, 4), number(20, 4)};
  // A JPEG is a list of segments, of which the markers C0 to CF start a frame, except for C4, C8 and CC.
  for (Index at = 2; bytes.starts_with("\xff\xd8") && at + 9 <= std::ssize(bytes) && number(at, 1) == 0xFF;) {
    const Index marker = number(at + 1, 1);
    if (marker >> 4 == 0xC && (marker == 0xC0 || marker % 4 != 0)) return Size{number(at + 7, 2), number(at + 5, 2)};
    at += marker == 0xFF ? 1 : 2 + number(at + 2, 2);
  }
  return std::nullopt;
}

Image read_image(const Path& file) {
  const std::string bytes = read_file(file, kMaxFileBytes);
  return blaming(file, [&] { return decode_image(bytes); });
}

}  // namespace sinew
