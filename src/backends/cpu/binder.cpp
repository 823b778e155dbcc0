#include "backends/cpu/binder.h"

#include <cstring>

#include "base/error.h"

namespace sinew::cpu {
namespace {

/// Touches every page now, so that no inference call takes a page fault, unless most pages would never be used.
Buffer working_memory(const graph::Graph& graph, Index bytes) {
  Buffer buffer(bytes);
  if (!graph.has_generous_limits) std::memset(buffer.data(), 0, bytes);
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

}  // namespace

Binder::Binder(const graph::Graph& graph, Index max_batch, Runtime& runtime, WeightCache& cache)
    : graph_(graph),
      max_batch_(max_batch),
      runtime_(runtime),
      cache_(cache),
      memory_(graph::plan_memory(graph, max_batch)),
      handovers_(plan_handovers(graph)) {
  runtime_.arena = working_memory(graph, runtime_.arena_bytes = memory_.bytes);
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

RowSource Binder::input_rows(const graph::Node& node) {
  const graph::ValueId id = node.inputs[0];
  const Matrix stored = matrix(id);
  const Handover& handover = handovers_[id];
  RowSource source = [stored](RowRef ref, float* /*room*/) { return prefetch_next(stored, ref); };
  if (handover.reader != &node) return source;
  if (handover.is_narrow) {
    source = [narrow = stored.in_bf16(), &kernels = runtime_.kernels](RowRef ref, float* room) {
      kernels.widen_bf16(prefetch_next(narrow, ref), 2 * narrow.cols, room);
      return room;
    };
    runtime_.on_demand[id] = [stored, source, wide = std::vector<float>()]() mutable {
      wide.resize(stored.rows->total() * stored.cols);
      for (Index row = 0; row < stored.rows->total(); ++row) source(stored.rows->locate(row), &wide[row * stored.cols]);
      return wide.data();
    };
  } else if (handover.norm != nullptr) {
    source = norm_rows(*this, *handover.norm);
    for (const graph::ValueId output : handover.norm->outputs) {
      runtime_.on_demand[output] = [stored, source, data = matrix(output).data] {
        for (Index row = 0; row < stored.rows->total(); ++row) {
          source(stored.rows->locate(row), stored.data + row * stored.cols);
        }
        return data;
      };
    }
    if (handover.has_other_readers) {
      source = [stored, source](RowRef ref, float* /*room*/) { return source(ref, stored[ref]); };
    }
  }
  return source;
}

std::vector<Matrix> Binder::matrices(std::span<const graph::ValueId> ids) {
  std::vector<Matrix> result;
  for (const graph::ValueId id : ids) result.push_back(matrix(id));
  return result;
}

Table& Binder::table(graph::ValueId id) {
  return runtime_.tables.try_emplace(id, graph_.values[id].constant, graph_.max_rows(id), *runtime_.pool).first->second;
}

const PackedWeights& Binder::packed(const std::vector<graph::ValueId>& ids, Precision precision, Index channels) {
  const auto [entry, is_new] = runtime_.weights.try_emplace({ids, precision, channels});
  if (!is_new) return entry->second;
  std::vector<Tensor> tensors;
  for (const graph::ValueId id : ids) {
    ensure(graph_.is_constant(id), "a linear's weight must be a constant");
    tensors.push_back(graph_.values[id].constant.reshaped({graph_.max_rows(id), graph_.shape(id).cols}));
  }
  return entry->second = pack_weights(runtime_.kernels, precision, tensors, channels, *runtime_.pool, cache_);
}

PackedWeights Binder::pack(const Tensor& tensor, Precision precision, Index channels) {
  return pack_weights(runtime_.kernels, precision, {tensor}, channels, *runtime_.pool, cache_);
}

float* Binder::kept_memory(graph::ValueId name, Index floats) {
  if (!runtime_.kept.contains(name)) runtime_.kept[name] = working_memory(graph_, floats * Index{sizeof(float)});
  return reinterpret_cast<float*>(runtime_.kept[name].data());
}

void Binder::reserve_scratch(Index shared_floats, Index thread_floats) {
  runtime_.shared_floats = std::max(runtime_.shared_floats, aligned_floats(shared_floats));
  runtime_.thread_floats = std::max(runtime_.thread_floats, aligned_floats(thread_floats));
}

void Binder::finish() {
  const Index floats = runtime_.shared_floats + runtime_.pool->threads() * runtime_.thread_floats;
  runtime_.scratch = working_memory(graph_, floats * Index{sizeof(float)});
}

}  // namespace sinew::cpu
