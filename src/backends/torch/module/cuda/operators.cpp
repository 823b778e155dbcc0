// Adapts ATen's tensors to the CUDA kernels.
#include "backends/torch/module/cuda/operators.h"

#include <map>

#include "backends/torch/module/cuda/kernels.h"

namespace sinew::aten::cuda {
namespace {

using graph::Activation;

Matrix matrix_of(const at::Tensor& x) {
  if (!x.defined()) return {};
  const Type type = x.scalar_type() == at::kFloat ? Type::f32 : (x.scalar_type() == at::kHalf ? Type::f16 : Type::bf16);
  return {x.data_ptr(), type, x.size(0) == 1 ? 0 : x.stride(0), x.size(1) == 1 ? 0 : x.stride(1)};
}

/// Whether all tensors have contiguous columns and a batch no larger than that of `first`, which sets the grid.
template <class... Others>
bool fit_a_grid(const at::Tensor& first, const Others&... others) {
  constexpr std::int64_t kMaxGrid = 65535;
  const auto fits = [&](const at::Tensor& x) {
    return !x.defined() || ((x.stride(2) == 1 || x.size(2) == 1) && x.size(0) <= first.size(0));
  };
  return first.size(0) <= kMaxGrid && fits(first) && (fits(others) && ...);
}

int rows_of(const at::Tensor& x) { return static_cast<int>(x.size(1)); }
int columns_of(const at::Tensor& x) { return x.defined() ? static_cast<int>(x.size(2)) : 0; }

Curve curve_of(Activation activation) {
  static const std::map<Activation, Curve> kCurves = {{Activation::none, Curve::none},
                                                      {Activation::gelu_tanh, Curve::gelu_tanh},
                                                      {Activation::gelu_erf, Curve::gelu_erf},
                                                      {Activation::silu, Curve::silu},
                                                      {Activation::relu, Curve::relu}};
  return kCurves.at(activation);
}

template <class Arguments>
void run(void* stream, const at::Tensor& out, const Arguments& arguments) {
  const char* error = launch({stream, static_cast<int>(out.size(0))}, arguments);
  TORCH_CHECK(error == nullptr, error);
}

/// Leaves out the results, which are not allocated yet.
AddNorm arguments_of(const Normalization& n) {
  const int width = columns_of(n.scale);
  return {.x = matrix_of(n.x),
          .y = matrix_of(n.y),
          .gate = matrix_of(n.gate),
          .scale = matrix_of(n.scale),
          .shift = matrix_of(n.shift),
          .rows = rows_of(n.x),
          .width = width,
          .runs = columns_of(n.x) / width,
          .centres = n.norm.kind == graph::NormKind::layer,
          .epsilon = n.norm.epsilon};
}

Tensors add_norm(void* stream, const Normalization& n) {
  const at::Tensor out = at::empty(n.x.sizes(), n.x.options().dtype(n.type));
  const at::Tensor sum = n.y.defined() ? at::empty(n.x.sizes(), n.x.options()) : at::Tensor();
  AddNorm arguments = arguments_of(n);
  arguments.sum = matrix_of(sum);
  arguments.out = matrix_of(out);
  run(stream, out, arguments);
  return {out, sum.defined() ? sum : n.x};
}

Tensors rope(void* stream, const Rotation& r) {
  const at::Tensor out = at::empty(r.x.sizes(), r.x.options());
  const auto size = static_cast<int>(r.cos.size(2));
  run(stream, out,
      Rope{matrix_of(r.x), matrix_of(r.cos), matrix_of(r.sin), matrix_of(r.keys), matrix_of(r.values), matrix_of(out),
           matrix_of(r.key_place), matrix_of(r.value_place), rows_of(out), size, columns_of(r.x) / size,
           columns_of(r.keys) / size});
  return r.keys.defined() ? Tensors{out, r.key_place, r.value_place} : Tensors{out};
}

Tensors gate(void* stream, const Gating& g) {
  const at::Tensor out = at::empty({g.both.size(0), g.both.size(1), g.both.size(2) / 2}, g.both.options());
  run(stream, out, Gate{matrix_of(g.both), matrix_of(out), rows_of(out), columns_of(out), curve_of(g.activation)});
  return {out};
}

/// With more rows than this, a matmul or an attention is bound by arithmetic, and NVIDIA's kernels are far ahead.
constexpr std::int64_t kFewRows = 128;

bool can_step(const ResidualStep& s) {
  const Normalization& n = s.norm;
  const auto is_for_all_rows = [&](const at::Tensor& x) {
    return !x.defined() || (x.size(1) == 1 && x.size(2) == n.x.size(2));
  };
  return n.x.size(0) * n.x.size(1) <= kFewRows && s.weight.size(1) == n.x.size(2) && is_for_all_rows(n.scale) &&
         is_for_all_rows(n.shift) && fit_a_grid(n.x, s.x, n.gate, n.scale, n.shift);
}

Tensors residual_step(void* stream, const ResidualStep& s) {
  const Normalization& n = s.norm;
  const auto as_row = [](const at::Tensor& bias) { return matrix_of(bias.defined() ? bias.view({1, 1, -1}) : bias); };
  const at::Tensor sum = at::empty(n.x.sizes(), n.x.options());
  run(stream, sum,
      LinearAdd{matrix_of(s.x), matrix_of(s.weight), as_row(s.bias), matrix_of(n.x), matrix_of(n.gate), matrix_of(sum),
                rows_of(sum), columns_of(s.x), columns_of(sum)});
  const at::Tensor out =
      at::empty({sum.size(0), sum.size(1), s.next_weight.size(1) / (s.is_gated ? 2 : 1)}, s.x.options());
  run(stream, out,
      NormLinear{matrix_of(sum), matrix_of(n.scale), matrix_of(n.shift), matrix_of(s.next_weight), as_row(s.next_bias),
                 matrix_of(out), rows_of(out), columns_of(sum), columns_of(out), n.norm.kind == graph::NormKind::layer,
                 n.norm.epsilon, curve_of(s.activation), s.is_gated});
  return {out, sum};
}

/// More tiles of queries than this fill any GPU without splitting the keys.
constexpr std::int64_t kMaxQueryTiles = 1024;

SplitAttention arguments_of(const CachedAttention& a) {
  const Rotation& r = a.rotation;
  const auto heads = static_cast<int>(a.layout.heads);
  SplitAttention split{.queries = matrix_of(r.x),
                       .keys = matrix_of(a.keys),
                       .values = matrix_of(a.values),
                       .cos = matrix_of(r.cos),
                       .sin = matrix_of(r.sin),
                       .new_keys = matrix_of(r.keys),
                       .new_values = matrix_of(r.values),
                       .rows = rows_of(r.x),
                       .heads = heads,
                       .key_heads = static_cast<int>(a.layout.kv_heads),
                       .head_size = columns_of(r.x) / heads,
                       .is_causal = a.layout.causal,
                       .segments = static_cast<int>(a.capacities.size()),
                       .lengths = a.lengths.defined() ? a.lengths.const_data_ptr<std::int32_t>() : nullptr};
  std::ranges::copy(a.capacities, split.capacities);
  return split;
}

bool can_split(const CachedAttention& a) {
  const Rotation& r = a.rotation;
  const std::int64_t head_size = r.x.size(2) / a.layout.heads;
  return r.x.size(1) <= kFewRows && head_size <= kMaxHeadSize && a.capacities.size() <= kMaxSegments &&
         (!r.cos.defined() || (r.cos.size(2) == head_size && r.sin.size(2) == head_size)) &&
         fit_a_grid(r.x, r.cos, r.sin, r.keys, r.values, a.keys, a.values) &&
         workspace_of(static_cast<int>(r.x.size(0)), arguments_of(a)).arrivals <= kMaxQueryTiles;
}

/// `arrivals` outlives the call. It is allocated by the first call, which is never captured.
Tensors split_attention(void* stream, const CachedAttention& a, at::Tensor& arrivals) {
  const at::Tensor out = at::empty(a.rotation.x.sizes(), a.rotation.x.options());
  if (!arrivals.defined()) arrivals = at::zeros({kMaxQueryTiles}, out.options().dtype(at::kInt));
  SplitAttention split = arguments_of(a);
  const at::Tensor results =
      at::empty({workspace_of(static_cast<int>(out.size(0)), split).results}, out.options().dtype(at::kFloat));
  split.out = matrix_of(out);
  split.results = results.data_ptr<float>();
  split.arrivals = static_cast<unsigned*>(arrivals.data_ptr());
  run(stream, out, split);
  return {out};
}

bool can_flash(const Attention& a) {
  const std::int64_t head_size = a.queries.size(3);
  return a.lengths.defined() && a.queries.element_size() == 2 && head_size % 8 == 0 && head_size <= kMaxHeadSize;
}

/// Each sample's first row, and the end of the last sample, by the batch size and the rows of a sample.
using RowStarts = std::map<std::pair<std::int64_t, std::int64_t>, at::Tensor>;

/// FlashAttention takes no mask. But it takes samples of several lengths, and reads on the device how many keys they
/// use.
Tensors flash_attention(const Attention& a, RowStarts& known) {
  const auto starts_of = [&](const at::Tensor& x) {
    at::Tensor& starts = known[{x.size(0), x.size(1)}];
    if (!starts.defined()) starts = at::arange(0, (x.size(0) + 1) * x.size(1), x.size(1), a.lengths.options());
    return starts;
  };
  const auto results = at::_flash_attention_forward(
      a.queries.flatten(0, 1), a.keys.flatten(0, 1), a.values.flatten(0, 1), starts_of(a.queries), starts_of(a.keys),
      a.queries.size(1), a.keys.size(1), /*dropout_p=*/0, /*is_causal=*/false, /*return_debug_mask=*/false,
      /*scale=*/{}, /*window_size_left=*/{}, /*window_size_right=*/{}, /*seqused_k=*/a.lengths.flatten());
  return {std::get<0>(results).view(a.queries.sizes())};
}

}  // namespace

void add_operators(Vendor& vendor, void* (*stream)()) {
  const auto can_normalize = [](const Normalization& n) {
    return fit_a_grid(n.x, n.y, n.gate, n.scale, n.shift) && fits(arguments_of(n));
  };
  const auto can_rotate = [](const Rotation& r) { return fit_a_grid(r.x, r.cos, r.sin, r.keys, r.values); };
  const auto can_gate = [](const Gating& g) { return fit_a_grid(g.both); };
  vendor.fused<Normalization>() = {
      {"sinew_add_norm", can_normalize, [=](const auto& n) { return add_norm(stream(), n); }}};
  vendor.fused<Rotation>() = {{"sinew_rope", can_rotate, [=](const auto& r) { return rope(stream(), r); }}};
  vendor.fused<Gating>() = {{"sinew_gate", can_gate, [=](const auto& g) { return gate(stream(), g); }}};

  // On CUDA this operator computes GELU with tanh, but on a CPU with erf.
  const auto has_epilogue = [](const Matmul& p) {
    return p.fuses_bias() &&
           (p.activation == Activation::relu || (p.activation == Activation::gelu_tanh && p.x.is_cuda()));
  };
  const auto with_epilogue = [](const Matmul& p) -> Tensors {
    return {at::_addmm_activation(p.bias, p.x, p.weight.t(), 1, 1, p.activation == Activation::gelu_tanh)};
  };
  vendor.fused<Matmul>() = {{"addmm_activation", has_epilogue, with_epilogue}};

  if (!has_tensor_cores()) return;
  vendor.fused<ResidualStep>() = {
      {"sinew_residual_step", can_step, [=](const auto& s) { return residual_step(stream(), s); }}};
  const auto split = [=, arrivals = at::Tensor()](const auto& a) mutable {
    return split_attention(stream(), a, arrivals);
  };
  vendor.fused<CachedAttention>() = {{"sinew_split_attention", can_split, split}};
  const auto flash = [starts = RowStarts()](const auto& a) mutable { return flash_attention(a, starts); };
  vendor.fused<Attention>().insert(vendor.fused<Attention>().begin(), {"flash_attention", can_flash, flash});
}

}  // namespace sinew::aten::cuda
