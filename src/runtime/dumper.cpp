#include "runtime/dumper.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/file.h"

namespace sinew {
namespace {

using graph::kNone;
using graph::ValueId;
namespace op = graph::op;

std::string parent_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

/// A convolution with a residual gives the output of its whole residual block.
bool adds_residual(const graph::Node& node) {
  return node.as<op::Convolution>() != nullptr && node.inputs.back() != kNone;
}

/// A linear layer with a fused activation no longer gives its module's output, so it gets a name of its own.
std::string fused_name(const graph::Graph& graph, const graph::Node& node) {
  const auto module = [&](int input) { return parent_of(graph.values[node.inputs[input]].name); };
  if (node.as<op::GatedLinear>() != nullptr) {
    return fmt::format("{}*{}", module(1), module(3).substr(module(3).rfind('.') + 1));
  }
  if (adds_residual(node)) return "";
  graph::Activation activation = graph::Activation::none;
  if (const auto* linear = node.as<op::Linear>()) activation = linear->activation;
  if (const auto* convolution = node.as<op::Convolution>()) activation = convolution->activation;
  return activation != graph::Activation::none && !module(1).empty() ? module(1) + "+activation" : "";
}

ValueId input_of(const graph::Node& node, ValueId output) {
  if (node.as<op::AddNorm>() != nullptr) return output == node.outputs[1] ? node.outputs[0] : kNone;
  const bool has_one = node.as<op::Linear>() != nullptr || node.as<op::GatedLinear>() != nullptr ||
                       node.as<op::Convolution>() != nullptr || node.as<op::Norm>() != nullptr;
  return has_one && !adds_residual(node) ? node.inputs[0] : kNone;
}

}  // namespace

Dumper::Dumper(trace::DumpSettings settings, std::string_view precision, Index rank, Index first_step)
    : settings_(std::move(settings)), precision_(precision), rank_(rank) {
  make_folder(settings_.folder);
  for (const auto& entry : std::filesystem::directory_iterator(settings_.folder)) {
    const std::string name = entry.path().filename();
    const Index step = name.starts_with("step") ? std::strtol(name.c_str() + 4, nullptr, 10) : -1;
    if (step >= first_step && is_file(trace::DumpWriter::folder_of(settings_, step, rank) / "dump.json")) {
      fail_in(settings_.folder, "holds a dump already; give --dump another folder");
    }
  }
}

Dumper::~Dumper() {
  if (!has_written_ && std::uncaught_exceptions() == 0 && settings_.ranks.allows(rank_)) {
    Reporter().warn("nothing was dumped, because the run reached none of the steps in --dump-steps");
  } else if (has_written_ && matches_only_weights_) {
    Reporter().warn(
        "the dump is empty, because each module that --dump-names matches is fused with what follows it; "
        "--disable-pass epilogues or --disable-pass residuals keeps such modules separate");
  }
}

void Dumper::plan(ModelGraph part, const graph::Graph& graph) {
  Planned& planned = parts_[static_cast<int>(part)];
  // Calls are counted in the order of building, so that no pass changes their numbers.
  std::map<ValueId, Module> modules;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!graph.values[id].name.empty() && !graph.is_constant(id)) modules[id] = {graph.values[id].name};
  }
  for (const graph::Node& node : graph.nodes) {
    if (const std::string name = fused_name(graph, node); !name.empty()) modules[node.outputs[0]] = {name};
  }
  if (part == ModelGraph::vision && !graph.inputs.empty()) modules[graph.inputs[0]].name = "pixels";
  for (auto& [id, module] : modules) module.call = calls_[module.name]++;

  const auto watch = [&](ValueId id, ValueId input) {
    if (!modules.contains(id) || !settings_.takes(modules[id].name)) return;
    if (input != kNone && !graph.is_constant(input)) {
      planned.watched.try_emplace(modules[id].input = input, Watched{graph.shape(input)});
    }
    planned.watched[id] = {graph.shape(id), modules[id]};
  };
  for (const ValueId id : graph.inputs) watch(id, kNone);
  for (const graph::Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) watch(id, input_of(node, id));
    for (const ValueId id : node.inputs) {
      if (id != kNone && graph.is_constant(id) && !graph.values[id].name.empty()) {
        planned.weights.push_back(graph.values[id].name);
      }
    }
  }
}

void Dumper::plan(const graph::Graph& vision, const graph::Graph& main) {
  plan(ModelGraph::vision, vision);
  plan(ModelGraph::main, main);
  const auto has_values = [](const Planned& part) { return !part.watched.empty(); };
  const auto has_weights = [&](const Planned& part) {
    return std::ranges::any_of(part.weights, [&](const std::string& name) { return settings_.takes(parent_of(name)); });
  };
  matches_only_weights_ = std::ranges::none_of(parts_, has_values) && !settings_.takes("actions");
  if (matches_only_weights_ && std::ranges::none_of(parts_, has_weights)) {
    fail("--dump-names {} matches no module; a pattern must match a whole path, as '*.layers.0.*' does",
         fmt::join(settings_.patterns, ","));
  }
}

void Dumper::begin_step(Index step) {
  passes_ = 0;
  if (settings_.steps.has(step) && settings_.ranks.allows(rank_)) writer_.emplace(settings_, step, rank_, precision_);
}

void Dumper::begin_pass(std::vector<graph::Counts> samples, std::vector<graph::Counts> images) {
  ++passes_;
  parts_[static_cast<int>(ModelGraph::main)].counts = std::move(samples);
  parts_[static_cast<int>(ModelGraph::vision)].counts = std::move(images);
  for (Planned& part : parts_) part.seen.clear();
}

void Dumper::record(ModelGraph part, ValueId id, const float* values, Index rows, std::string_view dtype,
                    bool is_gradient) {
  Planned& planned = parts_[static_cast<int>(part)];
  // A value arrives twice if it is recomputed for its gradient, or handed from one stage to the next.
  if (!writer_ || !watches(part, id) || planned.seen.contains({id, is_gradient})) return;
  const auto& [shape, module] = planned.watched.at(id);
  if (is_gradient && !module) return;
  std::vector<float> own;
  std::set<Index> lengths;
  const auto counts = std::span(planned.counts).first(shape.batched ? planned.counts.size() : 1);
  for (const graph::Counts& sample : counts) {
    const Index length = *lengths.insert(shape.rows.at(sample)).first;
    own.insert(own.end(), values, values + length * shape.cols);
    values += (rows != 0 ? rows : length) * shape.cols;
  }
  const Dims dims = lengths.size() == 1 ? Dims{std::ssize(counts), *lengths.begin(), shape.cols}
                                        : Dims{std::ssize(own) / shape.cols, shape.cols};
  const std::string& tensor = planned.seen[{id, is_gradient}] = writer_->add_tensor(dims, dtype, own);
  if (!module) return;
  const Index call = module->call + (passes_ - 1) * calls_.at(module->name);
  // The gradient of a module's result is what its backward pass takes.
  if (is_gradient) return writer_->add_entry(module->name, "backward", call, {{"0", tensor}}, {});
  trace::DumpWriter::Slots inputs;
  if (planned.seen.contains({module->input, false})) inputs.emplace_back("0", planned.seen[{module->input, false}]);
  writer_->add_entry(module->name, "forward", call, inputs, {{"0", tensor}});
}

void Dumper::add(const std::string& name, const Tensor& tensor) {
  if (writer_ && settings_.takes(name)) {
    writer_->add_entry(name, "forward", 0, {}, {{"0", writer_->add_tensor(tensor.dims(), "float32", tensor.floats())}});
  }
}

void Dumper::add_weight_gradients(const std::function<Tensor(const std::string&)>& get) {
  if (!writer_) return;
  matches_only_weights_ = false;
  std::vector<std::string> order;
  std::map<std::string, std::set<std::string>> weights;
  for (const Planned& part : parts_) {
    for (const std::string& name : std::views::reverse(part.weights)) {
      if (!weights.contains(parent_of(name))) order.push_back(parent_of(name));
      weights[parent_of(name)].insert(name);
    }
  }
  for (const std::string& module : order) {
    trace::DumpWriter::Slots slots;
    for (const std::string& name : weights[module]) {
      const Tensor gradient = settings_.takes(module) ? get(name) : Tensor();
      if (gradient) {
        slots.emplace_back(name.substr(name.rfind('.') + 1),
                           writer_->add_tensor(gradient.dims(), "float32", gradient.floats()));
      }
    }
    if (!slots.empty()) writer_->add_entry(module, "parameters_grad", 0, {}, slots);
  }
}

void Dumper::end_step() {
  if (deferred_error_) std::rethrow_exception(deferred_error_);
  if (writer_) writer_->finish();
  has_written_ |= writer_.has_value();
  writer_.reset();
}

}  // namespace sinew
