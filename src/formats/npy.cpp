#include "formats/npy.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cstring>

#include "base/file.h"
#include "base/text.h"

namespace sinew {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr Index kMaxBytes = 256 * kMiB;

/// What follows `'key':` in the header, which is a Python dict.
std::string_view after_key(std::string_view header, std::string_view key, const Path& file) {
  const std::size_t at = header.find(fmt::format("'{}'", key));
  const std::size_t colon = header.find(':', at);
  if (colon == header.npos) fail_in(file, "is malformed: its header has no '{}'", key);
  return strip(header.substr(colon + 1));
}

Dims parse_shape(std::string_view text, const Path& file) {
  Dims dims;
  Index count = 1;
  while (text.starts_with(dims.empty() ? '(' : ',')) {
    text = strip(text.substr(1));
    Index dim = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), dim);
    if (error != std::errc() || dim < 0 || dim > kMaxBytes / count) break;
    dims.push_back(dim);
    count *= std::max<Index>(1, dim);
    text = strip({end, text.end()});
  }
  if (!text.starts_with(')')) fail_in(file, "is malformed: its header has no valid shape");
  return dims;
}

/// Where the value at `index` in row-major order stands in column-major order.
Index fortran_index(Index index, const Dims& dims) {
  Index result = 0;
  for (auto dim = dims.rbegin(); dim != dims.rend(); index /= *dim++) result = result * *dim + index % *dim;
  return result;
}

}  // namespace

Tensor read_npy(const Path& file) {
  const std::string content = read_file(file, kMaxBytes);
  std::string_view rest = content;
  const auto take = [&](std::size_t bytes) {
    if (rest.size() < bytes) fail_in(file, "is cut off: it needs {} more bytes", bytes - rest.size());
    return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
  };
  if (!rest.starts_with(kMagic)) fail_in(file, "is not a NumPy .npy file");
  const int version = static_cast<std::uint8_t>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail_in(file, "has the unknown .npy version {}", version);
  std::uint32_t header_size = 0;
  const std::string_view size_bytes = take(version == 1 ? 2 : 4);
  std::memcpy(&header_size, size_bytes.data(), size_bytes.size());
  const std::string_view header = take(header_size);

  const std::string_view type = after_key(header, "descr", file).substr(0, 5);
  if (!is_one_of(type, {"'<f2'", "'<f4'", "'<f8'", "'>f2'", "'>f4'", "'>f8'"})) {
    fail_in(file, "holds values of type {:?}, but must hold floats", replace_all(type, "'", ""));
  }
  const DType dtype = type[3] == '2' ? DType::f16 : type[3] == '4' ? DType::f32 : DType::f64;
  const bool fortran = after_key(header, "fortran_order", file).starts_with("True");
  const Dims dims = parse_shape(after_key(header, "shape", file), file);

  const Index size = size_of(dtype);
  Index count = 1;
  for (const Index dim : dims) count *= dim;
  const auto stored = std::as_bytes(std::span(take(count * size)));
  if (!rest.empty()) fail_in(file, "is malformed: {} bytes follow its values", rest.size());
  std::vector<std::byte> bytes(stored.size());
  for (Index i = 0; i < count; ++i) {
    const auto value = std::span(bytes).subspan(i * size, size);
    std::ranges::copy(stored.subspan((fortran ? fortran_index(i, dims) : i) * size, size), value.begin());
    if (type[1] == '>') std::ranges::reverse(value);
  }
  return {dtype, dims, bytes};
}

void write_npy(const Path& file, const Tensor& tensor) {
  constexpr Index kPreamble = 10;
  std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}{}), }}",
                                   fmt::join(tensor.dims(), ", "), tensor.dims().size() == 1 ? "," : "");
  header.resize(round_up(kPreamble + std::ssize(header) + 1, 64) - kPreamble, ' ');
  header.back() = '\n';

  const std::vector<float> values = tensor.floats();
  std::string content(kMagic);
  content += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  content.append(header).append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  write_file(file, content);
}

}  // namespace sinew
