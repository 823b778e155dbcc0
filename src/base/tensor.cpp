#include "base/tensor.h"

#include <hwy/base.h>

#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/file.h"

namespace sinew {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read in place");

template <class T>
void convert(const std::byte* in, Index count, float* out) {
  for (Index i = 0; i < count; ++i) {
    T value;
    std::memcpy(static_cast<void*>(&value), in + i * Index{sizeof(T)}, sizeof(T));
    out[i] = hwy::ConvertScalarTo<float>(value);
  }
}

struct DTypeTraits {
  std::string_view name;
  Index size;
  void (*to_floats)(const std::byte*, Index, float*);
};

const DTypeTraits& traits(DType dtype) {
  static constexpr std::array<DTypeTraits, 6> kTraits = {{{"f32", 4, convert<float>},
                                                          {"bf16", 2, convert<hwy::bfloat16_t>},
                                                          {"f16", 2, convert<hwy::float16_t>},
                                                          {"f64", 8, convert<double>},
                                                          {"i32", 4, convert<std::int32_t>},
                                                          {"i64", 8, convert<std::int64_t>}}};
  return kTraits[static_cast<int>(dtype)];
}

}  // namespace

Index size_of(DType dtype) { return traits(dtype).size; }
std::string_view name_of(DType dtype) { return traits(dtype).name; }

Tensor::Tensor(Dims dims, const std::vector<float>& values)
    : Tensor(DType::f32, std::move(dims), std::as_bytes(std::span(values))) {}

Tensor::Tensor(DType dtype, Dims dims, std::span<const std::byte> bytes) : dtype_(dtype), dims_(std::move(dims)) {
  ensure(std::ssize(bytes) == byte_size(), "a tensor's bytes must fit its shape");
  auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  data_ = copy->data();
  owner_ = std::move(copy);
}

Tensor::Tensor(DType dtype, Dims dims, const std::shared_ptr<const MappedFile>& file, Index offset)
    : dtype_(dtype),
      dims_(std::move(dims)),
      owner_(file),
      file_(file.get()),
      data_(std::as_bytes(std::span(file->bytes())).data() + offset) {}

Index Tensor::count() const { return std::accumulate(dims_.begin(), dims_.end(), Index{1}, std::multiplies()); }

void Tensor::read(Index first, Index count, float* out) const {
  traits(dtype_).to_floats(data_ + first * size_of(dtype_), count, out);
}

std::vector<float> Tensor::floats() const {
  std::vector<float> values(count());
  read(0, count(), values.data());
  return values;
}

void Tensor::evict() const {
  if (file_ != nullptr) file_->evict();
}

float round_to_bf16(float value) { return hwy::F32FromBF16(hwy::BF16FromF32(value)); }

}  // namespace sinew
