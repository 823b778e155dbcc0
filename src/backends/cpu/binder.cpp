#include "backends/cpu/binder.h"

#include "base/error.h"

namespace sinew::cpu {
namespace {

/// Touches every page now, so that no call waits for the system to provide one.
Buffer resident_buffer(Index bytes) {
  Buffer buffer(bytes);
  std::memset(buffer.data(), 0, bytes);
  return buffer;
}

Buffer copy_constant(const graph::ValueInfo& value) {
  const Tensor tensor = value.constant.loaded();
  Buffer buffer(tensor.count() * size_of(value.shape.dtype));
  if (tensor.dtype() == value.shape.dtype) {
    std::memcpy(buffer.data(), tensor.data(), tensor.byte_size());
  } else {
    tensor.read(0, tensor.count(), reinterpret_cast<float*>(buffer.data()));
  }
  return buffer;
}

PackedWeight pack(const Runtime& runtime, const Tensor& tensor, Index outputs, Index depth) {
  const DType dtype = tensor.dtype();
  ensure(dtype == DType::f32 || dtype == DType::bf16 || dtype == DType::f16, "a weight must be f32, bf16 or f16");
  const Index cols = runtime.kernels.panel_cols;
  const Index row_bytes = depth * size_of(dtype);
  const Index words = round_up(depth, kChunk) * size_of(dtype) / 4;
  const Index panel_bytes = words * 4 * cols;
  const Index panels = ceil_div(outputs, cols);

  PackedWeight weight{.buffer = Buffer(panels * panel_bytes)};
  for (Index p = 0; p < panels; ++p) weight.panels.push_back({weight.buffer.data() + p * panel_bytes, dtype});
  // Long runs, so that threads do not wait for each other to clear the same huge page.
  const Split split{panels, std::min<Index>(panels, runtime.pool->threads())};
  runtime.pool->run(split.parts, [&](Index part, int /*thread*/) {
    for (Index row = split.begin(part) * cols; row < std::min(outputs, split.end(part) * cols); ++row) {
      set_panel_column(runtime.kernels, weight.buffer.data() + row / cols * panel_bytes, row % cols, words,
                       tensor.data() + row * row_bytes, row_bytes);
    }
  });
  tensor.evict();
  return weight;
}

}  // namespace

Binder::Binder(const graph::Graph& graph, Index max_batch, Runtime& runtime)
    : graph_(graph), max_batch_(max_batch), runtime_(runtime), memory_(graph::plan_memory(graph, max_batch)) {
  runtime_.arena = resident_buffer(memory_.bytes);
}

const RowLayout& Binder::layout(const graph::Shape& shape) {
  return runtime_.layouts.try_emplace({shape.rows, shape.batched}, shape, max_batch_).first->second;
}

Matrix Binder::matrix(graph::ValueId id) {
  if (id == graph::kNone) return {};
  if (graph_.is_constant(id) && !runtime_.constants.contains(id)) {
    runtime_.constants[id] = copy_constant(graph_.values[id]);
  }
  std::byte* data =
      graph_.is_constant(id) ? runtime_.constants[id].data() : runtime_.arena.data() + memory_.offsets[id];
  const graph::Shape& shape = graph_.shape(id);
  return {reinterpret_cast<float*>(data), shape.cols, &layout(shape)};
}

std::vector<Matrix> Binder::matrices(std::span<const graph::ValueId> ids) {
  std::vector<Matrix> result;
  for (const graph::ValueId id : ids) result.push_back(matrix(id));
  return result;
}

const PackedWeight& Binder::packed(graph::ValueId id) {
  ensure(graph_.is_constant(id), "a linear's weight must be a constant");
  if (!runtime_.weights.contains(id)) {
    runtime_.weights[id] =
        pack(runtime_, graph_.values[id].constant.loaded(), graph_.max_rows(id), graph_.shape(id).cols);
  }
  return runtime_.weights[id];
}

void Binder::reserve_scratch(Index shared_floats, Index thread_floats) {
  runtime_.shared_floats = std::max(runtime_.shared_floats, aligned_floats(shared_floats));
  runtime_.thread_floats = std::max(runtime_.thread_floats, aligned_floats(thread_floats));
}

void Binder::finish() {
  const Index floats = runtime_.shared_floats + runtime_.pool->threads() * runtime_.thread_floats;
  runtime_.scratch = resident_buffer(floats * Index{sizeof(float)});
}

}  // namespace sinew::cpu
