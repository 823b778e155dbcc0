#include "formats/image/resize.h"

#include <cfloat>
#include <functional>
#include <numeric>

namespace sinew {
namespace {

Image blank(Index width, Index height) {
  return {static_cast<int>(width), static_cast<int>(height), std::vector<std::uint8_t>(3 * width * height)};
}

std::uint8_t to_byte(long value) { return static_cast<std::uint8_t>(std::clamp(value, 0L, 255L)); }

/// Weighs each row, then each column. The libraries differ only in their weights and in where they round:
/// `keep` takes a row's sum, `weigh` multiplies that by a column's weight, and `finish` takes the total.
template <class Weight, class Keep, class Weigh, class Finish>
Image resample(const Image& image, const std::vector<Taps<Weight>>& across, const std::vector<Taps<Weight>>& down,
               Keep keep, Weigh weigh, Finish finish) {
  const Index stride = 3 * std::ssize(across);
  std::vector<Weight> rows(image.height * stride);
  for (Index y = 0; y < image.height; ++y) {
    for (Index at = 0; at < stride; ++at) {
      const Taps<Weight>& taps = across[at / 3];
      Weight sum = 0;
      for (Index i = 0; i < std::ssize(taps.weights); ++i) {
        const Index x = std::min<Index>(taps.first + i, image.width - 1);
        sum += static_cast<Weight>(image.rgb[3 * (y * image.width + x) + at % 3]) * taps.weights[i];
      }
      rows[y * stride + at] = keep(sum);
    }
  }
  Image result = blank(std::ssize(across), std::ssize(down));
  auto out = result.rgb.begin();
  for (const Taps<Weight>& taps : down) {
    std::vector<Weight> sums(stride);
    for (Index i = 0; i < std::ssize(taps.weights); ++i) {
      const Weight* row = &rows[std::min<Index>(taps.first + i, image.height - 1) * stride];
      for (Index at = 0; at < stride; ++at) sums[at] += weigh(row[at], taps.weights[i]);
    }
    out = std::transform(sums.begin(), sums.end(), out, finish);
  }
  return result;
}

double kernel(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Filter::bilinear) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

constexpr int kPillowBits = 22;

std::vector<Taps<int>> pillow_taps(Filter filter, Index from, Index to) {
  std::vector<Taps<int>> result;
  for (const Taps<double>& taps : filter_taps(filter, from, to)) {
    std::vector<int>& weights = result.emplace_back(taps.first).weights;
    for (const double weight : taps.weights) {
      weights.push_back(static_cast<int>(std::round(weight * (1 << kPillowBits))));
    }
  }
  return result;
}

/// As OpenCV takes it, which is not always `from / to` to the last bit.
double step_of(Index from, Index to) { return 1 / (static_cast<double>(to) / static_cast<double>(from)); }

std::vector<Taps<int>> block_taps(Index from, Index to) {
  std::vector<Taps<int>> result;
  for (Index i = 0; i < to; ++i) result.push_back({i * (from / to), std::vector(from / to, 1)});
  return result;
}

/// Each source pixel's share of the area, where slivers count as nothing.
std::vector<Taps<float>> overlap_taps(Index from, Index to) {
  constexpr double kSliver = 1e-3;
  const double step = step_of(from, to);
  const auto size = static_cast<double>(from);
  std::vector<Taps<float>> result;
  for (Index i = 0; i < to; ++i) {
    const double begin = static_cast<double>(i) * step;
    const double end = begin + step;
    const double cell = std::min(step, size - begin);
    const double last = std::min(std::floor(end), size - 1);
    const double first = std::min(std::ceil(begin), last);
    Taps<float>& taps = result.emplace_back(static_cast<Index>(first));
    if (first - begin > kSliver) taps = {taps.first - 1, {static_cast<float>((first - begin) / cell)}};
    taps.weights.insert(taps.weights.end(), static_cast<Index>(last - first), static_cast<float>(1 / cell));
    if (end - last > kSliver) taps.weights.push_back(static_cast<float>(std::min({end - last, 1.0, cell}) / cell));
  }
  return result;
}

/// When it enlarges, INTER_AREA blends two neighbours in 11 bits.
std::vector<Taps<int>> blend_taps(Index from, Index to, bool is_across) {
  const double zoom = static_cast<double>(to) / static_cast<double>(from);
  std::vector<Taps<int>> result;
  for (Index i = 0; i < to; ++i) {
    const auto first = static_cast<Index>(static_cast<double>(i) * step_of(from, to));
    const auto past = static_cast<float>(static_cast<double>(i + 1) - static_cast<double>(first + 1) * zoom);
    const float share = past <= 0 || (is_across && first >= from - 1) ? 0 : past - std::floor(past);
    result.push_back(
        {first, {static_cast<int>(std::lrint((1 - share) * 2048)), static_cast<int>(std::lrint(share * 2048))}});
  }
  return result;
}

bool is_whole_step(Index from, Index to) {
  return std::abs(step_of(from, to) - std::round(step_of(from, to))) < DBL_EPSILON;
}

}  // namespace

std::vector<Taps<double>> filter_taps(Filter filter, Index from, Index to) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double widening = std::max(1.0, step);
  const double reach = (filter == Filter::bilinear ? 1 : 2) * widening;
  std::vector<Taps<double>> result;
  for (Index i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * step;
    Taps<double>& taps = result.emplace_back(std::max<Index>(0, std::lround(centre - reach)));
    for (Index x = taps.first; x < std::min<Index>(from, std::lround(centre + reach)); ++x) {
      taps.weights.push_back(kernel(filter, (static_cast<double>(x) - centre + 0.5) * (1 / widening)));
    }
    const double sum = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
    for (double& weight : taps.weights) weight /= sum;
  }
  return result;
}

Image resize_like_pillow(const Image& image, Index width, Index height, Filter filter) {
  if (width == image.width && height == image.height) return image;
  const auto round = [](int sum) { return to_byte((sum + (1 << (kPillowBits - 1))) >> kPillowBits); };
  return resample(image, pillow_taps(filter, image.width, width), pillow_taps(filter, image.height, height), round,
                  std::multiplies(), round);
}

Image resize_like_opencv(const Image& image, Index width, Index height) {
  if (width == image.width && height == image.height) return image;
  if (width > image.width || height > image.height) {
    return resample(
        image, blend_taps(image.width, width, true), blend_taps(image.height, height, false),
        [](int sum) { return sum >> 4; }, [](int sum, int weight) { return sum * weight >> 16; },
        [](int sum) { return to_byte((sum + 2) >> 2); });
  }
  if (is_whole_step(image.width, width) && is_whole_step(image.height, height)) {
    const bool halves = image.width == 2 * width && image.height == 2 * height;
    const Index area = image.width / width * (image.height / height);
    const float share = 1 / static_cast<float>(area);
    return resample(
        image, block_taps(image.width, width), block_taps(image.height, height), std::identity(), std::multiplies(),
        [=](int sum) { return to_byte(halves ? (sum + 2) >> 2 : std::lrint(static_cast<float>(sum) * share)); });
  }
  return resample(image, overlap_taps(image.width, width), overlap_taps(image.height, height), std::identity(),
                  std::multiplies(), [](float sum) { return to_byte(std::lrint(sum)); });
}

Image crop(const Image& image, Index left, Index top, Index width, Index height) {
  Image result = blank(width, height);
  const Index first = std::max<Index>(left, 0);
  const Index end = std::min<Index>(left + width, image.width);
  for (Index y = std::max<Index>(top, 0); y < std::min<Index>(top + height, image.height); ++y) {
    std::copy_n(&image.rgb[3 * (y * image.width + first)], 3 * (end - first),
                &result.rgb[3 * ((y - top) * width + first - left)]);
  }
  return result;
}

}  // namespace sinew
