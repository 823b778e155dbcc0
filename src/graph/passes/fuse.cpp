// The passes that fuse several nodes into one.
#include <map>

#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"

namespace sinew::graph {
namespace {

void append_all_but_first(std::vector<ValueId>& to, const std::vector<ValueId>& from) {
  to.insert(to.end(), from.begin() + 1, from.end());
}

bool is_plain_linear(const Node* node) {
  const op::Linear* linear = node != nullptr ? node->as<op::Linear>() : nullptr;
  return linear != nullptr && linear->activation == Activation::none;
}

void fuse_activation(Rewriter& rewriter, Node& node) {
  const auto* activate = node.as<op::Activate>();
  if (activate == nullptr) return;
  Node* linear = rewriter.private_producer<op::Linear>(node.inputs[0]);
  if (!is_plain_linear(linear) || linear->outputs.size() != 1) return;
  const op::Linear fused{activate->activation, linear->as<op::Linear>()->precision};
  rewriter.replace(node, {fused, linear->inputs, node.outputs}, {linear});
}

void fuse_gate(const Graph& graph, Rewriter& rewriter, Node& node) {
  if (node.as<op::Multiply>() == nullptr) return;
  Node* activate = rewriter.private_producer<op::Activate>(node.inputs[0]);
  if (activate == nullptr) return;
  const ValueId gate = activate->inputs[0];
  const ValueId up = node.inputs[1];
  Node* linear = rewriter.private_producer<op::Linear>(gate);
  if (!is_plain_linear(linear) || rewriter.private_producer<op::Linear>(up) != linear) return;
  if (linear->outputs != std::vector{gate, up} || graph.shape(gate) != graph.shape(up)) return;
  const op::GatedLinear gated{activate->as<op::Activate>()->activation, linear->as<op::Linear>()->precision};
  rewriter.replace(node, {gated, linear->inputs, node.outputs}, {linear, activate});
}

}  // namespace

void fuse_attention(Graph& graph) {
  Rewriter::apply(graph, [](Rewriter& rewriter, Node& node) {
    const auto* mix = node.as<op::Mix>();
    Node* softmax = mix != nullptr ? rewriter.private_producer<op::Softmax>(node.inputs[0]) : nullptr;
    Node* scores = softmax != nullptr ? rewriter.private_producer<op::Scores>(softmax->inputs[0]) : nullptr;
    if (scores == nullptr) return;
    Node fused{op::Attention{mix->layout, mix->precision}, scores->inputs, node.outputs};
    append_all_but_first(fused.inputs, node.inputs);
    rewriter.replace(node, std::move(fused), {softmax, scores});
  });
}

void fuse_rope(Graph& graph) {
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    if (node.as<op::Add>() == nullptr) return;
    Node* kept = rewriter.private_producer<op::Multiply>(node.inputs[0]);
    Node* turned = rewriter.private_producer<op::Multiply>(node.inputs[1]);
    if (kept == nullptr || turned == nullptr) return;
    Node* rotate = rewriter.private_producer<op::RotateHalf>(turned->inputs[0]);
    if (rotate == nullptr || rotate->inputs[0] != kept->inputs[0]) return;
    const ValueId cos = kept->inputs[1];
    const ValueId sin = turned->inputs[1];
    const Index head_dim = rotate->as<op::RotateHalf>()->head_dim;
    if (graph.shape(cos).cols != head_dim || graph.shape(sin).cols != head_dim) return;
    rewriter.replace(node, {op::Rope{}, {kept->inputs[0], cos, sin}, node.outputs}, {kept, turned, rotate});
  });
}

void fuse_add_norm(Graph& graph) {
  // The fused node takes the norm's position, so no earlier node may read the sum.
  std::vector<bool> was_read(graph.values.size());
  const auto fuse = [&](Rewriter& rewriter, Node& node) {
    const auto* norm = node.as<op::Norm>();
    Node* add = norm != nullptr ? rewriter.producer<op::Add>(node.inputs[0]) : nullptr;
    if (add == nullptr) return;
    const ValueId sum = node.inputs[0];
    if (was_read[sum] || node.inputs[1] == sum || node.inputs[2] == sum) return;
    const Shape& shape = graph.shape(node.outputs[0]);
    if (graph.shape(sum) != shape || graph.shape(add->inputs[1]).cols != shape.cols) return;
    if (graph.shape(node.inputs[1]).cols != shape.cols) return;

    Node* gating = rewriter.private_producer<op::Multiply>(add->inputs[1]);
    if (gating != nullptr && graph.shape(gating->inputs[1]).cols != shape.cols) gating = nullptr;
    const ValueId y = gating != nullptr ? gating->inputs[0] : add->inputs[1];
    const ValueId gate = gating != nullptr ? gating->inputs[1] : kNone;
    Node fused{op::AddNorm{*norm}, {add->inputs[0], y, gate, node.inputs[1], node.inputs[2]}, {sum, node.outputs[0]}};
    rewriter.replace(node, std::move(fused), {add, gating});
  };
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    const std::vector<ValueId> inputs = node.inputs;
    fuse(rewriter, node);
    for (const ValueId id : inputs) {
      if (id != kNone) was_read[id] = true;
    }
  });
}

void fuse_sibling_linears(Graph& graph) {
  std::map<std::pair<ValueId, Precision>, Node*> eldest_by_input;
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    if (!is_plain_linear(&node)) return;
    // A later sibling moves up to the first one's position, which is safe only if its weights are constants.
    const auto is_ready = [&](ValueId id) { return id == kNone || graph.is_constant(id); };
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_ready)) return;
    const auto [eldest, is_first] =
        eldest_by_input.try_emplace({node.inputs[0], node.as<op::Linear>()->precision}, &node);
    if (is_first) return;
    Node fused = *eldest->second;
    append_all_but_first(fused.inputs, node.inputs);
    fused.outputs.insert(fused.outputs.end(), node.outputs.begin(), node.outputs.end());
    rewriter.replace(*eldest->second, std::move(fused), {&node});
  });
}

void fuse_epilogues(Graph& graph) {
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    fuse_activation(rewriter, node);
    fuse_gate(graph, rewriter, node);
  });
}

void fuse_convolutions(Graph& graph) {
  // A layer shares its windows with the probe that measures its error, and the probe must run the same kernel.
  std::vector<int> fused_readers(graph.values.size());
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    const auto* linear = node.as<op::Linear>();
    Node* unfold = linear != nullptr ? rewriter.producer<op::Unfold>(node.inputs[0]) : nullptr;
    if (unfold == nullptr || node.outputs.size() != 1) return;
    const op::Convolution fused{unfold->as<op::Unfold>()->window, linear->activation, linear->precision};
    const std::vector inputs = {unfold->inputs[0], node.inputs[1], node.inputs[2], unfold->inputs[1], kNone};
    const bool is_last_reader = ++fused_readers[node.inputs[0]] == rewriter.readers(node.inputs[0]);
    rewriter.replace(node, {fused, inputs, node.outputs}, {is_last_reader ? unfold : nullptr});
  });
}

void fuse_residuals(Graph& graph) {
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    const auto* activate = node.as<op::Activate>();
    if (activate == nullptr && node.as<op::Add>() == nullptr) return;
    Node* convolution = rewriter.private_producer<op::Convolution>(node.inputs[0]);
    if (convolution == nullptr || convolution->as<op::Convolution>()->activation != Activation::none) return;
    Node fused{convolution->op, convolution->inputs, node.outputs};
    ValueId& residual = fused.inputs.back();
    if (activate != nullptr && residual != kNone) {
      std::get<op::Convolution>(fused.op).activation = activate->activation;
    } else if (activate == nullptr && residual == kNone && graph.shape(node.inputs[0]) == graph.shape(node.inputs[1])) {
      residual = node.inputs[1];
    } else {
      return;
    }
    rewriter.replace(node, std::move(fused), {convolution});
  });
}

}  // namespace sinew::graph
