#include "formats/image/render.h"

#include <functional>

#include "formats/image/resize.h"

namespace sinew {
namespace {

/// A view of RGB pixels in row-major order.
template <class Level>
struct Raster {
  std::span<const Level> levels;
  Index width;
};

/// `keep` rounds a horizontal sum, `weigh` multiplies it by a vertical weight, and `finish` rounds the total.
template <class Number, class Level, class Keep, class Weigh, class Finish>
std::vector<float> resample(Raster<Level> source, const Resampling& step, Keep keep, Weigh weigh, Finish finish) {
  const Index height = std::ssize(source.levels) / (3 * source.width);
  const Index stride = 3 * step.across.size();
  std::vector<bool> is_read(height);
  for (const std::int32_t y : step.down.sources) is_read[y] = true;
  std::vector<Number> rows(std::ranges::count(is_read, true) * stride);
  std::vector<const Number*> row_at(height);
  std::vector<Number> line(3 * source.width);
  Number* out = rows.data();
  for (Index y = 0; y < height; ++y) {
    if (!is_read[y]) continue;
    row_at[y] = out;
    std::copy_n(&source.levels[3 * y * source.width], line.size(), line.begin());
    for (Index tap = 0; tap < std::ssize(step.across.sources);) {
      std::array<Number, 3> sums{};
      for (const Index end = tap + step.across.taps; tap < end; ++tap) {
        const Number* pixel = &line[Index{3} * step.across.sources[tap]];
        const auto weight = static_cast<Number>(step.across.weights[tap]);
        for (int channel = 0; channel < 3; ++channel) sums[channel] += pixel[channel] * weight;
      }
      for (const Number sum : sums) *out++ = keep(sum);
    }
  }
  std::vector<float> result(step.down.size() * stride);
  std::vector<Number> sums(stride);
  for (Index y = 0; y < step.down.size(); ++y) {
    std::ranges::fill(sums, 0);
    for (Index tap = y * step.down.taps, end = tap + step.down.taps; tap < end; ++tap) {
      const Number* row = row_at[step.down.sources[tap]];
      const auto weight = static_cast<Number>(step.down.weights[tap]);
      for (Index at = 0; at < stride; ++at) sums[at] += weigh(row[at], weight);
    }
    for (Index at = 0; at < stride; ++at) result[y * stride + at] = static_cast<float>(finish(sums[at]));
  }
  return result;
}

template <class Level>
std::vector<float> resample(Raster<Level> source, const Resampling& step) {
  if (step.arithmetic == Arithmetic::pillow) {
    const auto round = [](int sum) { return std::clamp((sum + (1 << (kPillowBits - 1))) >> kPillowBits, 0, 255); };
    return resample<int>(source, step, round, std::multiplies(), round);
  }
  if (step.arithmetic == Arithmetic::opencv_blend) {
    return resample<int>(
        source, step, [](int sum) { return sum >> 4; }, [](int sum, int weight) { return sum * weight >> 16; },
        [](int sum) { return std::min((sum + 2) >> 2, 255); });
  }
  if (step.arithmetic == Arithmetic::floats) {
    return resample<float>(source, step, std::identity(), std::multiplies(), std::identity());
  }
  return resample<float>(source, step, std::identity(), std::multiplies(),
                         [&](float sum) { return std::min(std::rint(sum * step.share + step.nudge), 255.0F); });
}

/// A value's place in an output is the sum of the offsets of its row, its column and its channel. The output lacks the
/// rows and columns that have no offset.
struct Placement {
  std::vector<Index> rows;
  std::vector<Index> columns;
  Index channel_step;

  Index size() const { return 3 * std::ssize(rows) * std::ssize(columns); }
};

Placement in_planes(const ImagePlan& plan) {
  Placement placement{.channel_step = plan.width() * plan.height()};
  for (Index y = 0; y < plan.height(); ++y) placement.rows.push_back(y * plan.width());
  for (Index x = 0; x < plan.width(); ++x) placement.columns.push_back(x);
  return placement;
}

Placement in_patches(const ImagePlan& plan) {
  const auto [side, channels_first] = plan.patching;
  const Index patch = 3 * side * side;
  const Index pixel = channels_first ? 1 : 3;
  Placement placement{.channel_step = channels_first ? side * side : 1};
  for (Index y = 0; y < plan.height() / side * side; ++y) {
    placement.rows.push_back(y / side * (plan.width() / side) * patch + y % side * side * pixel);
  }
  for (Index x = 0; x < plan.width() / side * side; ++x) {
    placement.columns.push_back(x / side * patch + x % side * pixel);
  }
  return placement;
}

/// Normalises the resized levels, and puts each in its place.
template <class Level>
std::vector<float> place(const Placement& placement, const std::vector<Level>& levels, const ImagePlan& plan) {
  const Levels map = plan.levels;
  const Index end_column = std::min(plan.columns.first + plan.columns.count, std::ssize(placement.columns));
  std::vector<float> values(placement.size(), plan.padding);
  for (Index y = plan.rows.first; plan.rows.holds(y) && y < std::ssize(placement.rows); ++y) {
    const Level* line = &levels[3 * y * plan.width()];
    for (Index channel = 0; channel < 3; ++channel) {
      float* out = &values[placement.rows[y] + channel * placement.channel_step];
      for (Index x = plan.columns.first; x < end_column; ++x) {
        const float value = (static_cast<float>(line[3 * x + channel]) - map.centre[channel]) / map.spread[channel];
        out[placement.columns[x]] = std::min(std::max(value, map.lowest), map.highest);
      }
    }
  }
  return values;
}

std::vector<float> render_into(const Placement& placement, const Image& image, const ImagePlan& plan) {
  if (plan.steps == std::vector{keep_size({image.width, image.height})}) return place(placement, image.rgb, plan);
  std::vector<float> levels = resample<std::uint8_t>({image.rgb, image.width}, plan.steps[0]);
  for (std::size_t i = 1; i < plan.steps.size(); ++i) {
    levels = resample<float>({levels, plan.steps[i - 1].across.size()}, plan.steps[i]);
  }
  return place(placement, levels, plan);
}

}  // namespace

std::vector<float> render(const Image& image, const ImagePlan& plan) {
  return render_into(in_planes(plan), image, plan);
}

std::vector<float> render_patches(const Image& image, const ImagePlan& plan) {
  return render_into(in_patches(plan), image, plan);
}

std::vector<float> cut_into_patches(const std::vector<float>& values, const ImagePlan& plan) {
  const Placement placement = in_patches(plan);
  std::vector<float> patches(placement.size());
  for (Index channel = 0; channel < 3; ++channel) {
    for (Index y = 0; y < std::ssize(placement.rows); ++y) {
      const float* in = &values[(channel * plan.height() + y) * plan.width()];
      float* out = &patches[placement.rows[y] + channel * placement.channel_step];
      for (const Index column : placement.columns) out[column] = *in++;
    }
  }
  return patches;
}

}  // namespace sinew
