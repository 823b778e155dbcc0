#include "models/blocks/resnet.h"

#include <cmath>

#include "base/text.h"

namespace sinew::models {
namespace {

/// Returns each channel's factor and then each channel's shift. `norm` holds the weight, bias, mean and variance.
std::vector<float> affine_of(const std::array<Tensor, 4>& norm) {
  constexpr float kBatchNormEpsilon = 1e-5F;
  const Index channels = norm[0].count();
  const auto [weight, bias, mean, variance] =
      std::array{norm[0].floats(), norm[1].floats(), norm[2].floats(), norm[3].floats()};
  std::vector<float> affine(2 * channels);
  for (Index i = 0; i < channels; ++i) {
    affine[i] = weight[i] / std::sqrt(variance[i] + kBatchNormEpsilon);
    affine[channels + i] = bias[i] - mean[i] * affine[i];
  }
  return affine;
}

/// Returns the kernel in the order of a window, [outputs, y, x, inputs], with each output scaled by its factor.
Tensor in_window_order(const Tensor& kernel, const std::vector<float>& factors) {
  const Tensor stored = kernel.loaded();
  const auto [outputs, inputs, pixels] =
      std::tuple(kernel.dims()[0], kernel.dims()[1], kernel.dims()[2] * kernel.dims()[3]);
  const Buffer buffer(stored.count() * Index{sizeof(float)});
  auto* out = reinterpret_cast<float*>(buffer.data());
  std::vector<float> row(inputs * pixels);
  for (Index output = 0; output < outputs; ++output) {
    stored.read(output * std::ssize(row), std::ssize(row), row.data());
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      for (Index input = 0; input < inputs; ++input) *out++ = row[input * pixels + pixel] * factors[output];
    }
  }
  stored.evict();
  return {DType::f32, {outputs, kernel.dims()[2], kernel.dims()[3], inputs}, buffer};
}

void prepare_convolution(Weights& weights, const std::string& convolution, const std::string& norm, bool folds) {
  const std::string name = convolution + ".weight";
  const Tensor kernel = weights.take(name, {kAny, kAny, kAny, kAny});
  const Dims dims = {kernel.dims()[0], kernel.dims()[2], kernel.dims()[3], kernel.dims()[1]};
  const auto part = [&](const char* kind) { return weights.take(norm + kind, {dims[0]}); };
  const std::array parts = {part(".weight"), part(".bias"), part(".running_mean"), part(".running_var")};
  weights.ignore(norm + ".num_batches_tracked");
  const std::vector<float> affine = affine_of(parts);
  const std::vector<float> factors(affine.begin(), affine.begin() + dims[0]);
  weights.derive(convolution + ".bias", {norm + ".bias"}, {{dims[0]}, {affine.begin() + dims[0], affine.end()}});

  const auto reorder = [=] { return in_window_order(kernel, folds ? factors : std::vector<float>(dims[0], 1)); };
  const auto describe = [=] {
    return folds ? fmt::format("fold {} {} {}", kernel.fingerprint(), parts[0].fingerprint(), parts[3].fingerprint())
                 : "reorder " + kernel.fingerprint();
  };
  const Tensor reordered = Tensor::deferred(DType::f32, dims, reorder, describe);
  if (folds) return weights.replace(name, reordered);
  const auto put_back = [dims](std::span<const float> trained, std::span<float> stored) {
    const Tensor windows({dims[0], dims[1] * dims[2], dims[3]}, {trained.begin(), trained.end()});
    windows.transposed().loaded().read(0, windows.count(), stored.data());
  };
  weights.derive(convolution + ".kernel", {name, put_back}, reordered);
  weights.derive(convolution + ".factors", {norm + ".weight"}, {{dims[0], 1}, factors});
}

Value kernel_of(const Scope& w, const Dims& dims) {
  if (!w.has("kernel")) return w.weight("weight", dims);
  // The product keeps the weight's name in its own, since that tells which layer a matmul belongs to.
  return (w.weight("kernel", dims) * w.weight("factors", {dims[0], 1})).named(w.path() + ".weight_folded");
}

struct FeatureMap {
  Value x;
  Value size;
  graph::Sliding window;  ///< Holds the map's scale and alignment.

  FeatureMap with(Value values) const { return {values, size, window}; }

  FeatureMap convolved(const Scope& w, Index side, Index stride = 1, Index dilation = 1, Index outputs = kAny) const {
    const Value weight = kernel_of(w, {outputs, side, side, x.cols()});
    const graph::Sliding own{side, stride, dilation, window.scale, window.alignment};
    const Value windows = side == 1 && stride == 1 ? x : unfold(x, size, own);
    return shrunk(graph::linear(windows, weight, w.weight("bias", {weight.rows().fixed})).named(w.path()), stride);
  }

  FeatureMap shrunk(Value values, Index stride) const {
    return {values, size, {.scale = window.scale * stride, .alignment = window.alignment}};
  }
};

FeatureMap relu(const FeatureMap& map) { return map.with(graph::relu(map.x)); }

FeatureMap residual_block(const Scope& w, const FeatureMap& in, Index stride, Index dilation) {
  const bool projects = stride != 1 || w.has("downsample.0.weight");
  const FeatureMap skipped = projects ? in.convolved(w / "downsample.0", 1, stride) : in;
  const Index outputs = skipped.x.cols();
  const FeatureMap out =
      w.has("conv3.weight")
          ? relu(relu(in.convolved(w / "conv1", 1)).convolved(w / "conv2", 3, stride, dilation))
                .convolved(w / "conv3", 1, 1, 1, outputs)
          : relu(in.convolved(w / "conv1", 3, stride, dilation)).convolved(w / "conv2", 3, 1, dilation, outputs);
  return out.with(graph::relu(out.x + skipped.x).named(w.path()));
}

}  // namespace

void prepare_resnet(Weights& weights, const std::string& path, bool folds) {
  std::vector<std::string> convolutions;
  for (const auto& [name, entry] : weights.entries()) {
    if (name.starts_with(path + ".") && name.ends_with(".weight") && entry.tensor.dims().size() == 4) {
      convolutions.push_back(name.substr(0, name.rfind('.')));
    }
  }
  for (const std::string& name : convolutions) {
    const std::string norm = replace_all(replace_all(name, ".conv", ".bn"), ".downsample.0", ".downsample.1");
    prepare_convolution(weights, name, norm, folds);
  }
}

Value resnet(const Scope& w, Value pixels, Value size, bool dilates) {
  FeatureMap map = relu(FeatureMap{pixels, size, {.alignment = resnet_stride(dilates)}}.convolved(w / "conv1", 7, 2));
  // No value is negative after the ReLU, so the zeros outside the map never win.
  map = map.shrunk(
      max_pool(map.x, size, {3, 2, 1, map.window.scale, map.window.alignment}).named((w / "maxpool").path()), 2);
  for (Index stage = 1; stage <= 4; ++stage) {
    const Scope blocks = w / fmt::format("layer{}", stage);
    const bool is_dilated = dilates && stage == 4;
    for (Index i = 0, count = blocks.count_layers(); i < count; ++i) {
      map = residual_block(blocks / i, map, i == 0 && stage > 1 && !is_dilated ? 2 : 1, i > 0 && is_dilated ? 2 : 1);
    }
  }
  return map.x;
}

}  // namespace sinew::models
