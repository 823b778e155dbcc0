#include "runtime/traced_run.h"

#include <fmt/ranges.h>

#include <numeric>

#include "trace/recorder.h"

namespace sinew {
namespace {

using graph::kNone;
using graph::ValueId;

constexpr std::array<std::string_view, std::variant_size_v<graph::Op>> kTypes = {
    "Positions", "Gather",  "Sinusoid",    "Affine",      "Add",         "Multiply",   "Activate",
    "Norm",      "Linear",  "Columns",     "JoinRows",    "JoinColumns", "Interleave", "Flatten",
    "Unfold",    "MaxPool", "RotateHalf",  "Scores",      "Softmax",     "Mix",        "Attention",
    "Rope",      "AddNorm", "GatedLinear", "Convolution", "Apply",       "Dropout",    "DroppingAttention"};
static_assert(kTypes.back() == "DroppingAttention");

class Describer {
 public:
  Describer(const graph::Graph& graph, std::span<const graph::Sample> batch) : graph_(graph), batch_(batch) {}

  Index rows(ValueId id) const {
    Index rows = 0;
    for (const graph::Sample& sample : batch_.first(graph_.shape(id).batched ? batch_.size() : 1)) {
      rows += graph_.shape(id).rows.at(sample.counts);
    }
    return rows;
  }

  std::string details(const graph::Node& node, const trace::Recorder::Contents& contents) {
    std::vector<std::string> members;
    if (contents.shapes) {
      members = {fmt::format(R"("Input Dims":{},"Output Dims":{})", dims(node.inputs), dims(node.outputs))};
    }
    if (contents.modules && !module_of(node).empty()) members.push_back(fmt::format(R"("module":"{}")", module_));
    double flops = 0;
    for (const graph::Sample& sample : batch_.first(contents.flops ? batch_.size() : 0)) {
      flops += graph::count_flops(graph_, node, sample.counts);
    }
    if (flops > 0) members.push_back(fmt::format(R"("flops":{:.0f})", flops));
    return fmt::to_string(fmt::join(members, ","));
  }

  /// Returns the module of the node's result or weights. A node with neither belongs to the previous module's parent.
  std::string_view module_of(const graph::Node& node) {
    const auto parent = [](std::string_view name) { return name.substr(0, name.rfind('.')); };
    std::string_view name = graph_.values[node.outputs.back()].name;
    if (name.empty() && node.as<graph::op::GatedLinear>() != nullptr) name = parent(graph_.values[node.inputs[1]].name);
    if (!name.empty()) last_named_ = name;
    return module_ = name.empty() || node.outputs.size() > 2 ? parent(last_named_) : last_named_;
  }

  /// Returns, for each node, the bytes of the values that are alive while it runs.
  std::vector<Index> live_bytes() const {
    const std::size_t count = graph_.nodes.size();
    std::map<ValueId, std::pair<std::size_t, std::size_t>> lives;
    for (const ValueId id : graph_.inputs) lives[id] = {0, 0};
    for (std::size_t i = 0; i < count; ++i) {
      for (const ValueId id : graph_.nodes[i].outputs) lives[id] = {i, i};
      for (const ValueId id : graph_.nodes[i].inputs) {
        if (lives.contains(id)) lives[id].second = i;
      }
    }
    for (const ValueId id : graph_.outputs) lives[id].second = count;
    std::vector<Index> bytes(count + 2);
    for (const auto& [id, life] : lives) {
      const Index size = rows(id) * graph_.shape(id).cols * Index{sizeof(float)};
      bytes[life.first] += size;
      bytes[life.second + 1] -= size;
    }
    std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
    return bytes;
  }

 private:
  std::vector<std::array<Index, 2>> dims(const std::vector<ValueId>& ids) const {
    std::vector<std::array<Index, 2>> all;
    for (const ValueId id : ids) {
      if (id != kNone) all.push_back({rows(id), graph_.shape(id).cols});
    }
    return all;
  }

  const graph::Graph& graph_;
  std::span<const graph::Sample> batch_;
  std::string_view last_named_;
  std::string_view module_;
};

/// A graph has no call stack, so a node's stack is the path of modules that contain it. `describer` is copied because
/// it remembers the last module that it saw.
void record_stacks(trace::Recorder& recorder, const graph::Graph& graph, Describer describer,
                   std::span<const std::int64_t> times) {
  std::vector<std::string_view> paths;
  for (const graph::Node& node : graph.nodes) paths.push_back(describer.module_of(node));
  for (std::size_t first = 0; first < paths.size(); ++first) {
    const std::string_view path = paths[first];
    // Outer modules are recorded first, because a viewer nests spans of equal length in that order.
    for (std::size_t start = 0, end = 0; start < path.size(); start = end + 1) {
      end = std::min(path.find('.', start), path.size());
      const auto is_inside = [&](std::size_t node) {
        return paths[node].starts_with(path.substr(0, end)) && (paths[node].size() == end || paths[node][end] == '.');
      };
      if (first > 0 && is_inside(first - 1)) continue;
      std::size_t after = first;
      while (after < paths.size() && is_inside(after)) ++after;
      recorder.add_module(path.substr(start, end - start), times[first], times[after]);
    }
  }
}

void run_dumped(graph::Plan& plan, const graph::Graph& graph, std::span<const graph::Sample> batch, Dumper& dumper,
                ModelGraph part) {
  const Describer describer(graph, batch);
  std::size_t done = 0;
  plan.run_watched(batch, [&] {
    for (const ValueId id : done == 0 ? graph.inputs : graph.nodes[done - 1].outputs) {
      if (!dumper.watches(part, id)) continue;
      if (graph.shape(id).dtype == DType::f32) {
        dumper.record(part, id, static_cast<const float*>(plan.numbers_of(id)), 0, "float32");
        continue;
      }
      const auto* ids = static_cast<const std::int32_t*>(plan.numbers_of(id));
      dumper.record(part, id, std::vector<float>(ids, ids + describer.rows(id) * graph.shape(id).cols).data(), 0,
                    "int32");
    }
    ++done;
  });
}

}  // namespace

void run_traced(graph::Plan& plan, const graph::Graph& graph, std::span<const graph::Sample> batch, Dumper* dumper,
                ModelGraph part) {
  if (dumper != nullptr && dumper->is_on()) return run_dumped(plan, graph, batch, *dumper, part);
  trace::Recorder* recorder = trace::active_recorder();
  if (recorder == nullptr) return plan.run(batch);
  const trace::Recorder::Contents& contents = recorder->contents;
  if (!contents.device && !contents.memory && !contents.stacks) return plan.run(batch);
  trace::Recorder::Kernels kernels;
  std::vector<std::int64_t>& times = kernels.times;
  times.reserve(graph.nodes.size() + 1);
  plan.run_watched(batch, [&] { times.push_back(trace::now()); });
  if (times.empty()) return;

  Describer describer(graph, batch);
  if (contents.stacks) record_stacks(*recorder, graph, describer, times);
  if (contents.memory) {
    const std::vector<Index> live = describer.live_bytes();
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) recorder->add_memory(times[i], live[i], plan.arena_bytes());
  }
  if (!contents.device) return;
  const bool has_details = contents.shapes || contents.modules || contents.flops;
  kernels.types.reserve(graph.nodes.size());
  for (const graph::Node& node : graph.nodes) {
    kernels.types.push_back(kTypes[node.op.index()]);
    if (has_details) kernels.details.push_back(describer.details(node, contents));
  }
  recorder->add_kernels(std::move(kernels));
}

}  // namespace sinew
