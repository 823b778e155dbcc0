// Binding a node means choosing its kernel and fixing its memory. The result is a step of the plan.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "backends/cpu/handover.h"
#include "backends/cpu/matrix.h"
#include "backends/cpu/table.h"
#include "backends/cpu/weights.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "graph/memory_plan.h"

namespace sinew::cpu {

using Step = std::function<void()>;
/// Returns a row of a value in float32. It may compute the row in `room`.
using RowSource = std::function<const float*(RowRef ref, float* room)>;

/// Owns the memory and the threads that a plan's steps use.
struct Runtime {
  const Kernels& kernels;
  std::shared_ptr<ThreadPool> pool;

  Buffer arena;
  Index arena_bytes = 0;
  std::map<std::pair<graph::Length, bool>, RowLayout> layouts;
  std::map<graph::ValueId, Buffer> constants;
  std::map<graph::ValueId, Buffer> kept;
  std::map<graph::ValueId, Table> tables;
  std::map<std::tuple<std::vector<graph::ValueId>, Precision, Index>, PackedWeights> weights;
  /// For a dump, these compute the values that the arena does not hold in float32 after their node.
  std::map<graph::ValueId, std::function<const float*()>> on_demand;

  /// Holds a step's temporaries: first a part that its threads share, then a part for each thread.
  Buffer scratch;
  Index shared_floats = 0;
  Index thread_floats = 0;

  float* shared_scratch() const { return reinterpret_cast<float*>(scratch.data()); }
  float* thread_scratch(int thread) const { return shared_scratch() + shared_floats + thread * thread_floats; }

  /// Calls `body(row, thread)` for each of `rows` rows. Small amounts of work use fewer threads.
  template <class Body>
  void for_each_row(Index rows, Index cols, const Body& body) const {
    const Split split = split_rows(rows, cols, pool->threads());
    pool->run(split.parts, [&](Index part, int thread) {
      for (auto [row, end] = split[part]; row < end; ++row) body(row, thread);
    });
  }
};

/// Rounds a number of floats up to whole cache lines.
constexpr Index aligned_floats(Index floats) { return round_up(floats, kCacheLine / Index{sizeof(float)}); }

class Binder {
 public:
  Binder(const graph::Graph& graph, Index max_batch, Runtime& runtime, WeightCache& cache);

  const graph::Graph& graph() const { return graph_; }
  const Runtime& runtime() const { return runtime_; }
  const std::vector<Index>& offsets() const { return memory_.offsets; }
  Index max_rows(graph::ValueId id) const { return max_samples(id) * graph_.max_rows(id); }
  Index max_samples(graph::ValueId id) const { return graph_.shape(id).batched ? max_batch_ : 1; }

  const Handover& handover(graph::ValueId id) const { return handovers_[id]; }
  /// Returns the rows of a linear layer's input, however it is handed over.
  RowSource input_rows(const graph::Node& node);

  const RowLayout& layout(const graph::Shape& shape);
  Matrix matrix(graph::ValueId id);
  std::vector<Matrix> matrices(std::span<const graph::ValueId> ids);
  Table& table(graph::ValueId id);
  /// Returns the packed weights. They are packed once, however many nodes use them.
  const PackedWeights& packed(const std::vector<graph::ValueId>& ids, Precision precision, Index channels);
  /// Packs weights that a step has made for itself.
  PackedWeights pack(const Tensor& tensor, Precision precision, Index channels);
  /// Returns memory that lasts from one step to another. Steps that give the same `name` share it.
  float* kept_memory(graph::ValueId name, Index floats);
  void reserve_scratch(Index shared_floats, Index thread_floats);

  /// Allocates the scratch memory. Call it after every node is bound.
  void finish();

 private:
  const graph::Graph& graph_;
  Index max_batch_;
  Runtime& runtime_;
  WeightCache& cache_;
  graph::MemoryPlan memory_;
  std::vector<Handover> handovers_;
};

/// Returns a source that computes the rows of a Norm or an AddNorm. It stores an AddNorm's sum as it goes.
RowSource norm_rows(Binder& binder, const graph::Node& node);

Step bind(Binder& /*binder*/, const graph::Node& /*node*/, const graph::op::OnlyInLosses auto& /*op*/) {
  throw std::logic_error("the cpu back end does not compute losses");
}

// Each other kind of node has an overload, defined in rowwise.cpp, linear.cpp or attention.cpp.
Step bind(Binder& binder, const graph::Node& node, const graph::op::Positions& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Gather& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Sinusoid& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Affine& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Add& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Multiply& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Activate& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Norm& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::AddNorm& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Columns& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::JoinRows& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::JoinColumns& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Interleave& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Flatten& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Unfold& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::MaxPool& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::RotateHalf& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Rope& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Softmax& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Linear& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::GatedLinear& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Convolution& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Scores& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Mix& op);
Step bind(Binder& binder, const graph::Node& node, const graph::op::Attention& op);

}  // namespace sinew::cpu
