#include "backends/torch/module/loss.h"

#include <torch/library.h>

#include "backends/torch/module/images.h"
#include "backends/torch/module/onednn.h"
#include "backends/torch/module/page_pool.h"

namespace sinew::aten {
namespace {

// NOLINTNEXTLINE(performance-no-int-to-ptr): an operator takes no pointer.
Tape& tape_of(std::int64_t handle) { return reinterpret_cast<Loss*>(handle)->tape(); }

std::int64_t bind(std::int64_t handle, at::TensorList tensors) {
  tape_of(handle).bind(tensors.vec());
  return static_cast<std::int64_t>(tape_of(handle).parts());
}

Tensors run(std::int64_t handle, std::int64_t part, at::TensorList taken) {
  return tape_of(handle).run(part, taken.vec());
}

std::vector<std::int64_t> given_to(std::int64_t handle, std::int64_t part) { return tape_of(handle).given_to(part); }

void define_operators() {
  [[maybe_unused]] static const torch::Library* const kLibrary = [] {
    auto* library = new torch::Library(torch::Library::DEF, "sinew", std::nullopt, __FILE__, __LINE__);
    library->def("bind", bind)
        .def("run", run)
        .def("given_to", given_to)
        .def("release_freed_pages", release_freed_pages);
    return library;
  }();
}

bool is_whole_row(const Normalization& n) {
  return !n.y.defined() && n.scale.size(2) == n.x.size(2) && n.scale.dtype() == n.x.dtype();
}

/// Uses ATen's own norms, which save less memory for the backward pass than the plain implementation.
Tensors by_aten(const Normalization& n) {
  const bool is_layer = n.norm.kind == graph::NormKind::layer;
  const bool is_shared = is_one_row(n.scale) && (!n.shift.defined() || (is_layer && is_one_row(n.shift)));
  const auto inside = [&](const at::Tensor& x) {
    return is_shared && x.defined() ? std::optional(x.flatten()) : std::nullopt;
  };
  at::Tensor x = is_layer ? at::layer_norm(n.x, {n.x.size(2)}, inside(n.scale), inside(n.shift), n.norm.epsilon)
                          : at::rms_norm(n.x, {n.x.size(2)}, inside(n.scale), n.norm.epsilon);
  if (!is_shared) x = n.shift.defined() ? at::addcmul(n.shift, x, n.scale) : x * n.scale;
  return {x.to(n.type), n.x};
}

}  // namespace

Loss::Loss(Program program, const Engine& engine)
    : program_(std::move(program)), device_(program_.device, program_.folder), constants_(program_, device_, engine) {
  define_operators();
  if (!device_.is_accelerator()) reuse_freed_pages();
  std::apply([](auto&... lists) { (std::erase_if(lists, [](const auto& fused) { return !fused.has_gradient; }), ...); },
             device_.vendor.lists);
  device_.vendor.fused<Normalization>().push_back({"norm", is_whole_row, by_aten, true});
  device_.vendor.fused<Matmul>().push_back(matmul_by_onednn());
}

void Loss::stage(const Call& call, const Engine& engine) {
  Bucket bucket{
      .batch = std::ssize(call.samples), .counts = call.least_counts, .cameras = std::ssize(call.samples.at(0).views)};
  for (const Sample& sample : call.samples) {
    std::ranges::transform(bucket.counts, sample.feed.counts, bucket.counts.begin(), std::ranges::max);
    for (const View& view : sample.views) {
      std::ranges::transform(bucket.vision_counts, view.feed.counts, bucket.vision_counts.begin(), std::ranges::max);
    }
  }
  constants_.use(engine);
  tape_ = Tape(/*is_differentiable=*/true);
  const LoweringContext context{tape_, constants_, call.is_plain ? plain_ : fused_, device_, &call};
  std::vector<FeatureTable> tables;
  if (bucket.cameras != 0) {
    const graph::Shape& shape = program_.vision.input_shape(0);
    const Tape::Slot patches = upload_patches(tape_, shape.rows, bucket.cameras,
                                              {bucket.images(), shape.rows.at(bucket.vision_counts), shape.cols});
    const Tape::Slots features = write_vision(program_, bucket, patches, context);
    for (std::size_t i = 0; i < program_.features.size(); ++i) {
      tables.push_back({features[i], program_.vision.output_shape(i).rows.at(bucket.vision_counts),
                        [](const Call& /*call*/, Index place) { return place; }});
    }
  }
  const Tape::Slots outputs = write_main(program_, bucket, tables, context);

  const at::Tensor staging = device_.staging(tape_.upload_bytes(), at::kByte);
  tape_.fill(call, static_cast<std::byte*>(staging.data_ptr()));
  tape_.finish(staging.to(device_.options(at::kByte), /*non_blocking=*/true), outputs);
}

}  // namespace sinew::aten
