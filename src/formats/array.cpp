#include "formats/array.h"

#include <fmt/ranges.h>
#include <hwy/base.h>
#include <unicode/utf8.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.h"

namespace sinew {
namespace {

constexpr Index kMaxArrayBytes = Index{1} << 40;

/// Calls `visit(item)` in row-major order.
template <class Visit>
void for_each_item(const Array& array, std::size_t axis, const char* first, const Visit& visit) {
  if (axis == array.dims.size()) return visit(first);
  for (Index i = 0; i < array.dims[axis]; ++i) for_each_item(array, axis + 1, first + i * array.strides[axis], visit);
}

template <class Visit>
void for_each_item(const Array& array, const Visit& visit) {
  if (array.count() > 0) for_each_item(array, 0, array.data, visit);
}

std::uint64_t bits_at(const char* item, Index size, bool is_big_endian) {
  std::uint64_t bits = 0;
  for (Index i = 0; i < size; ++i) bits = bits << 8 | static_cast<std::uint8_t>(item[is_big_endian ? i : size - 1 - i]);
  return bits;
}

bool is_known(char kind, Index size) {
  if (kind == 'S' || kind == 'U') return size >= 0 && size <= kMaxArrayBytes / 4;
  if (kind == 'b') return size == 1;
  const bool is_float_size = size == 2 || size == 4 || size == 8;
  return kind == 'f' ? is_float_size : (kind == 'i' || kind == 'u') && (is_float_size || size == 1);
}

/// Turns NumPy's other spellings of a type, such as "float32", "f4" and "<f", into the form "<f4".
std::string spelled_out(std::string_view type) {
  static constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"bool", "b1"}, {"?", "b1"},       {"uint8", "u1"},  {"ubyte", "u1"},  {"B", "u1"},       {"int8", "i1"},
       {"byte", "i1"}, {"b", "i1"},       {"uint16", "u2"}, {"H", "u2"},      {"int16", "i2"},   {"short", "i2"},
       {"h", "i2"},    {"uint32", "u4"},  {"I", "u4"},      {"int32", "i4"},  {"i", "i4"},       {"uint64", "u8"},
       {"Q", "u8"},    {"L", "u8"},       {"int64", "i8"},  {"int", "i8"},    {"long", "i8"},    {"q", "i8"},
       {"l", "i8"},    {"float16", "f2"}, {"half", "f2"},   {"e", "f2"},      {"float32", "f4"}, {"single", "f4"},
       {"f", "f4"},    {"float64", "f8"}, {"float", "f8"},  {"double", "f8"}, {"d", "f8"},       {"object", "O"}});
  const bool has_order = type.find_first_of("<>|=") == 0;
  const std::string_view rest = type.substr(has_order ? 1 : 0);
  const auto* const named = std::ranges::find(kNames, rest, [](const auto& entry) { return entry.first; });
  return fmt::format("{}{}", has_order ? type[0] : '=', named != kNames.end() ? named->second : rest);
}

}  // namespace

Array Array::of(std::string_view given_type, Dims dims, bool is_fortran) {
  const std::string spelled = spelled_out(given_type);
  const std::string_view type = spelled;
  Array array{.kind = type.size() > 1 ? type[1] : '?', .is_big_endian = type.starts_with('>'), .dims = std::move(dims)};
  if (array.kind == 'O') fail("an array of Python objects is refused: nothing is ever unpickled");
  const bool is_whole = type.size() > 2 && std::from_chars(type.begin() + 2, type.end(), array.item_size) ==
                                               std::from_chars_result{type.end(), std::errc()};
  if (!is_whole || !is_known(array.kind, array.item_size)) {
    fail("an array has the type {:.20?}, but must hold numbers or text", given_type);
  }
  if (array.kind == 'U') array.item_size *= 4;
  const Index axes = std::ssize(array.dims);
  if (axes > kMaxAxes) fail("an array is past the limit of {} axes", kMaxAxes);

  array.strides.resize(axes);
  Index stride = array.item_size;
  // Unlike `stride`, this never becomes 0, so the limit applies to every axis.
  Index room = std::max<Index>(1, stride);
  for (Index i = 0; i < axes; ++i) {
    const Index axis = is_fortran ? i : axes - 1 - i;
    const Index dim = array.dims[axis];
    if (dim < 0 || dim > kMaxArrayBytes / room) fail("an array has the impossible shape {}", array.dims);
    array.strides[axis] = std::exchange(stride, stride * dim);
    room *= std::max<Index>(1, dim);
  }
  return array;
}

Array Array::over(std::string_view bytes, std::string_view type, Dims dims, bool is_fortran) {
  Array array = of(type, std::move(dims), is_fortran);
  if (const Index needed = array.count() * array.item_size; needed != std::ssize(bytes)) {
    fail("an array of {} with the shape {} needs {} bytes, but has {}", array.type(), array.dims, needed, bytes.size());
  }
  array.data = bytes.data();
  return array;
}

std::string Array::type() const {
  const char order = item_size == 1 || kind == 'S' ? '|' : (is_big_endian ? '>' : '<');
  return fmt::format("{}{}{}", order, kind, kind == 'U' ? item_size / 4 : item_size);
}

Array Array::operator[](Index first_axis) const {
  Array part = *this;
  if (count() > 0) part.data += first_axis * strides[0];
  part.dims.erase(part.dims.begin());
  part.strides.erase(part.strides.begin());
  return part;
}

double Array::number_at(const char* item) const {
  const std::uint64_t bits = bits_at(item, item_size, is_big_endian);
  const Index spare = 64 - 8 * item_size;
  if (kind == 'i') return static_cast<double>(static_cast<std::int64_t>(bits << spare) >> spare);
  if (kind != 'f') return static_cast<double>(bits);
  if (item_size == 2) return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(static_cast<std::uint16_t>(bits)));
  return item_size == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits)) : std::bit_cast<double>(bits);
}

std::vector<float> Array::floats() const {
  std::vector<float> values;
  values.reserve(count());
  for_each_item(*this, [&](const char* item) { values.push_back(to_float(number_at(item))); });
  return values;
}

std::string Array::bytes() const {
  std::string bytes;
  for_each_item(*this, [&](const char* item) { bytes.append(item, item_size); });
  return bytes;
}

std::string Array::text() const {
  std::string text(kind == 'S' ? std::string_view(data, item_size) : "");
  for (Index at = 0; kind == 'U' && at < item_size; at += 4) {
    const auto point = static_cast<std::uint32_t>(bits_at(data + at, 4, is_big_endian));
    if (point > 0x10ffff) fail("an array's text is not Unicode");
    char encoded[4];
    int length = 0;
    U8_APPEND_UNSAFE(encoded, length, point);
    text.append(encoded, length);
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

}  // namespace sinew
