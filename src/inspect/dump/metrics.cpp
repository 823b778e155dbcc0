#include "inspect/dump/metrics.h"

#include <hwy/base.h>

#include <bit>
#include <cfloat>
#include <cstring>

#include "base/file.h"
#include "formats/npy.h"
#include "formats/pt.h"

namespace sinew::dump {
namespace {

constexpr Index kBlockValues = 2048;
constexpr Index kTaskValues = 64 * kBlockValues;

/// A tensor's file, read block by block.
class TensorFile {
 public:
  TensorFile(const Path& file, Index count) : mapped_(file) {
    blaming(file, [&] {
      const std::string_view bytes = mapped_.bytes();
      tensor_ = bytes.starts_with("\x93NUMPY") ? TorchArray{parse_npy(bytes)} : parse_pt(bytes);
      if (tensor_.array.is_text() || tensor_.array.count() != count) {
        fail("does not hold the {} numbers that dump.json lists for it", count);
      }
    });
    const Array& array = tensor_.array;
    is_contiguous_ = !array.is_big_endian && array.strides == Array::of(array.type(), array.dims).strides;
  }

  bool fits_float() const { return tensor_.is_bf16 || (tensor_.array.kind == 'f' && tensor_.array.item_size <= 4); }

  template <class Real>
  void read(Index first, Index count, Real* out) const {
    const Array& array = tensor_.array;
    const auto widen = [](std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); };
    if (is_contiguous_ && tensor_.is_bf16) return convert<std::uint16_t>(first, count, out, widen);
    if (is_contiguous_ && array.kind == 'f' && array.item_size == 4) {
      return convert<float>(first, count, out, std::identity());
    }
    if (is_contiguous_ && array.kind == 'f' && array.item_size == 2) {
      return convert<std::uint16_t>(first, count, out,
                                    [](std::uint16_t bits) { return hwy::F32FromF16(hwy::float16_t::FromBits(bits)); });
    }
    for (Index i = 0; i < count; ++i) {
      const char* item = array.data;
      for (Index axis = std::ssize(array.dims) - 1, rest = first + i; axis >= 0; rest /= array.dims[axis--]) {
        item += rest % array.dims[axis] * array.strides[axis];
      }
      const double number = array.number_at(item);
      out[i] = tensor_.is_bf16 ? widen(static_cast<std::uint16_t>(number)) : static_cast<Real>(number);
    }
  }

 private:
  template <class Stored, class Real, class Convert>
  void convert(Index first, Index count, Real* out, const Convert& as_real) const {
    const char* const bytes = tensor_.array.data + first * Index{sizeof(Stored)};
    for (Index i = 0; i < count; ++i) {
      Stored stored{};
      std::memcpy(&stored, bytes + i * Index{sizeof(Stored)}, sizeof(Stored));
      out[i] = as_real(stored);
    }
  }

  MappedFile mapped_;
  TorchArray tensor_;
  bool is_contiguous_ = false;
};

struct ErrorSums {
  double dot = 0, expected = 0, actual = 0, distance = 0;  // The last three are sums of squares.
  double max_absolute = 0, max_relative = 0;
  Index close = 0, near = 0, nans = 0, infinities = 0, misplaced = 0;

  void operator+=(const ErrorSums& more) {
    dot += more.dot, expected += more.expected, actual += more.actual, distance += more.distance;
    max_absolute = std::max(max_absolute, more.max_absolute), max_relative = std::max(max_relative, more.max_relative);
    close += more.close, near += more.near, nans += more.nans, infinities += more.infinities,
        misplaced += more.misplaced;
  }
};

/// Each loop is one that the compiler can vectorise. `want` and `got` have kBlockValues values, with zeros after
/// `count`.
template <class Real>
ErrorSums sum_block(Real* want, Real* got, Index count) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  ErrorSums sums;
  const Index padded = round_up(count, 8);
  Bits has_non_finite = 0;
  for (Index i = 0; i < padded; ++i) {
    has_non_finite |= std::abs(want[i]) + std::abs(got[i]) <= std::numeric_limits<Real>::max() ? 0 : 1;
  }
  for (Index i = 0; has_non_finite != 0 && i < count; ++i) {
    if (std::isfinite(want[i]) && std::isfinite(got[i])) continue;
    sums.nans += std::isnan(got[i]) ? 1 : 0;
    sums.infinities += std::isinf(got[i]) ? 1 : 0;
    sums.misplaced += want[i] == got[i] || (std::isnan(want[i]) && std::isnan(got[i])) ? 0 : 1;
    want[i] = got[i] = 0;
  }

  // Non-negative floats sort like their bit patterns, so the maxima can be taken as integers.
  Bits absolute = 0, relative = 0, close = 0, near = 0;
  for (Index i = 0; i < count; ++i) {
    const Real shift = want[i] == 0 ? std::numeric_limits<Real>::epsilon() : 0;
    const Real error = std::abs(((got[i] + shift) - (want[i] + shift)) / (want[i] + shift));
    absolute = std::max(absolute, std::bit_cast<Bits>(std::abs(got[i] - want[i])));
    relative = std::max(relative, std::bit_cast<Bits>(error));
    close += error < static_cast<Real>(0.001) ? 1 : 0;
    near += error < static_cast<Real>(0.005) ? 1 : 0;
  }
  sums.max_absolute = std::bit_cast<Real>(absolute), sums.max_relative = std::bit_cast<Real>(relative);
  sums.close = close, sums.near = near;

  std::array<std::array<double, 4>, 4> lanes{};
  for (Index i = 0; i < padded; i += 4) {
    for (int lane = 0; lane < 4; ++lane) {
      const double a = want[i + lane];
      const double b = got[i + lane];
      lanes[0][lane] += a * b, lanes[1][lane] += a * a, lanes[2][lane] += b * b, lanes[3][lane] += (a - b) * (a - b);
    }
  }
  for (int lane = 0; lane < 4; ++lane) sums += {lanes[0][lane], lanes[1][lane], lanes[2][lane], lanes[3][lane]};
  return sums;
}

template <class Real>
ErrorSums sum_range(const TensorFile& expected, const TensorFile& actual, Index first, Index end) {
  ErrorSums sums;
  std::array<Real, kBlockValues> want{};
  std::array<Real, kBlockValues> got{};
  for (; first < end; first += kBlockValues) {
    const Index count = std::min(kBlockValues, end - first);
    if (count < kBlockValues) want = got = {};
    expected.read(first, count, want.data());
    actual.read(first, count, got.data());
    sums += sum_block(want.data(), got.data(), count);
  }
  return sums;
}

}  // namespace

Metrics compare_files(const Path& expected, const Path& actual, Index count, ThreadPool& pool) {
  const TensorFile want(expected, count);
  const TensorFile got(actual, count);
  const auto sum = want.fits_float() && got.fits_float() ? sum_range<float> : sum_range<double>;
  std::vector<ErrorSums> parts(ceil_div(count, kTaskValues));
  pool.run(std::ssize(parts), [&](Index part, int /*thread*/) {
    parts[part] = sum(want, got, part * kTaskValues, std::min(count, (part + 1) * kTaskValues));
  });
  ErrorSums all;
  for (const ErrorSums& part : parts) all += part;

  Metrics metrics{std::sqrt(all.distance), std::sqrt(all.expected), all.misplaced == 0, all.nans, all.infinities};
  if (count == 0 || !metrics.agrees_on_finite) return metrics;
  const auto [smaller, larger] = std::minmax({metrics.norm, std::sqrt(all.actual)});
  if (larger <= DBL_EPSILON || smaller > DBL_EPSILON) {
    metrics.cosine = larger <= DBL_EPSILON ? 1 : all.dot / smaller / larger;
  }
  metrics.max_absolute = all.max_absolute;
  metrics.max_relative = all.max_relative;
  metrics.within_thousandth = static_cast<double>(all.close) / static_cast<double>(count);
  metrics.within_five_thousandths = static_cast<double>(all.near) / static_cast<double>(count);
  return metrics;
}

Metrics compare_statistics(const Slot& expected, const Slot& actual) {
  const double root = std::sqrt(static_cast<double>(count_of(expected.dims)));
  const double peak = std::fmax(std::abs(expected.max), std::abs(expected.min));
  // msprobe takes a norm in the tensor's own type, in which it may overflow.
  Metrics metrics{.norm = std::isfinite(expected.norm) ? expected.norm : (std::isfinite(peak) ? peak * root : 0),
                  .agrees_on_finite = (expected.nans != 0) == (actual.nans != 0) &&
                                      (expected.infinities != 0) == (actual.infinities != 0),
                  .nans = actual.nans,
                  .infinities = actual.infinities};
  const auto consider = [&](double distance) {
    if (std::isfinite(distance)) metrics.distance = std::max(metrics.distance, distance);
  };
  consider(std::abs(actual.norm - expected.norm));
  consider(std::abs(actual.mean - expected.mean) * root);
  for (const auto end : {&Slot::max, &Slot::min}) {
    consider(std::abs(actual.*end - expected.*end) * (peak > 0 ? metrics.norm / peak : 1));
  }
  if (expected.sample.empty() || expected.sample.size() != actual.sample.size()) return metrics;
  double squares = 0;
  for (std::size_t i = 0; i < actual.sample.size(); ++i) {
    squares += std::pow(double{actual.sample[i]} - expected.sample[i], 2);
  }
  consider(std::sqrt(squares / static_cast<double>(actual.sample.size())) * root);
  return metrics;
}

}  // namespace sinew::dump
