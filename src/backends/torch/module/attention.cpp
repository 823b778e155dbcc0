#include "backends/torch/module/attention.h"

#include "backends/torch/module/dropout.h"

namespace sinew::aten {
namespace {

using graph::ValueId;
using Slot = Tape::Slot;
namespace op = graph::op;

std::array<std::span<const ValueId>, 2> keys_and_values(const graph::Node& node) {
  const std::size_t segments = node.inputs.size() / 2;
  return {std::span(node.inputs).subspan(1, segments), std::span(node.inputs).last(segments)};
}

std::vector<graph::Length> rows_of_each(const Values& values, std::span<const ValueId> ids) {
  std::vector<graph::Length> lengths;
  for (const ValueId id : ids) lengths.push_back(values.shape(id).rows);
  return lengths;
}

at::Tensor in_heads(const at::Tensor& x, Index heads) { return x.unflatten(2, {heads, -1}); }

}  // namespace

AttentionLowering::AttentionLowering(Values& values, Operators& operators, const Device& device)
    : values_(values), operators_(operators), device_(device) {
  if (values.tape.is_differentiable()) return;
  const Net& net = values.scope.net;
  std::map<ValueId, int> readers;
  std::map<ValueId, const graph::Node*> ropes;
  for (const ValueId id : net.outputs) ++readers[id];
  for (const graph::Node& node : net.nodes) {
    for (const ValueId id : node.inputs) ++readers[id];
    if (node.as<op::Rope>() != nullptr) ropes[node.outputs[0]] = &node;
  }
  for (const graph::Node& node : net.nodes) {
    if (node.as<op::Attention>() == nullptr || node.inputs.size() == 3) continue;
    for (const Ids segments : keys_and_values(node)) {
      Index rows = 0;
      for (const ValueId id : segments) rows += values.rows(id);
      capacities_[segments[0]] = std::max(capacities_[segments[0]], rows);
    }
    const ValueId queries = node.inputs[0];
    const ValueId keys = keys_and_values(node)[0].back();
    const auto is_private_rope = [&](ValueId id) { return ropes.contains(id) && readers[id] == 1; };
    if (!is_private_rope(queries) || !is_private_rope(keys)) continue;
    const auto angles = [&](ValueId id) { return std::span(ropes[id]->inputs).subspan(1); };
    if (!std::ranges::equal(angles(queries), angles(keys))) continue;
    if (values.shape(queries).rows != values.shape(keys).rows) continue;
    absorbed_.insert({{queries, ropes[queries]}, {keys, ropes[keys]}});
  }
}

AttentionLowering::Cached AttentionLowering::cached(Ids segments, at::ScalarType type, bool writes_last) {
  if (segments.size() == 1) return {values_.batched(segments[0], type), Tape::kNoSlot};
  Tape& tape = values_.tape;
  if (tape.is_differentiable()) {
    Tape::Slots parts;
    for (const ValueId id : segments) parts.push_back(values_.batched(id, type));
    return {tape.add(parts, [](const Tensors& in) { return at::cat(in, 1); }), Tape::kNoSlot};
  }
  Cache& cache = caches_[{segments[0], type}];
  if (cache.buffer == Tape::kNoSlot) {
    const Dims dims = {values_.scope.batch, capacities_.at(segments[0]), values_.shape(segments[0]).cols};
    cache.buffer =
        tape.add({}, [dims, options = device_.options(type)](const Tensors&) { return at::empty(dims, options); });
  }
  const auto rows_of = [&](Index first, Index count) {
    return tape.add({cache.buffer}, [=](const Tensors& in) { return in[0].narrow(1, first, count); });
  };
  const auto first_new = std::ranges::mismatch(segments, cache.segments).in1;
  Index start = 0;
  Slot place = Tape::kNoSlot;
  for (auto id = segments.begin(); id != segments.end(); start += values_.rows(*id++)) {
    const bool is_left = id + 1 == segments.end() && !writes_last;
    if (id < first_new && !is_left) continue;
    place = rows_of(start, values_.rows(*id));
    if (!is_left) tape.add({place, values_[*id]}, [](const Tensors& in) { return in[0].copy_(in[1]); });
  }
  cache.segments.assign(segments.begin(), segments.end() - (writes_last ? 0 : 1));
  return {rows_of(0, start), place};
}

Slot AttentionLowering::hidden_from(Ids keys, bool causal) {
  const std::vector<graph::Length> lengths = rows_of_each(values_, keys);
  if (!causal) return values_.padding_of(lengths);
  const auto [mask, is_new] = causal_masks_.try_emplace(lengths);
  if (!is_new) return mask->second;
  const Index rows = values_.rows(keys.back());
  Index total = 0;
  for (const ValueId id : keys) total += values_.rows(id);
  mask->second = values_.tape.constant(device_.upload(at::ones({1, 1, rows, total}, at::kBool).triu(total - rows + 1)));
  // The last segment's padding comes after all real rows, so the triangle hides it too.
  const Slot padding = keys.size() == 1 ? Tape::kNoSlot : values_.padding_of(lengths);
  if (padding == Tape::kNoSlot) return mask->second;
  return mask->second = values_.tape.add({mask->second, padding}, [](const Tensors& in) { return in[0] | in[1]; });
}

/// Works like `hidden_from`, but for segments that are joined with no padding between them.
Slot AttentionLowering::hidden_from_joined(Ids keys, bool causal) {
  graph::Length joined;
  for (const ValueId id : keys) joined = joined + values_.shape(id).rows;
  if (!causal) return values_.padding_of({joined});
  const graph::Length own = values_.shape(keys.back()).rows;
  const Slot last_seen = values_.integers(values_.rows(keys.back()), [=](const graph::Counts& counts, Index row) {
    return joined.at(counts) - own.at(counts) + row;
  });
  const Slot columns = values_.tape.constant(device_.upload(at::arange(joined.at(values_.scope.counts), at::kInt)));
  return values_.tape.add({columns, last_seen}, [](const Tensors& in) { return (in[0] > in[1]).unsqueeze(1); });
}

void AttentionLowering::lower(const graph::Node& node, const op::Attention& attention) {
  Tape& tape = values_.tape;
  const auto [keys, values] = keys_and_values(node);
  const bool rotates = absorbed_.contains(node.inputs[0]);
  const ValueId unturned = rotates ? absorbed_[node.inputs[0]]->inputs[0] : node.inputs[0];
  const at::ScalarType type = values_.type(unturned);
  const Cached all_keys = cached(keys, type, !rotates);
  const Cached all_values = cached(values, type, !rotates);
  const graph::AttentionLayout layout = attention.layout;
  const bool repeats_keys = layout.kv_heads == 1 && tape.is_differentiable();
  const Index rows = values_.rows(unturned) * (CachedAttention::stacks_heads(layout, repeats_keys) ? layout.heads : 1);
  const Slot hidden = hidden_from(keys, layout.causal);
  const bool is_triangle = layout.causal && keys.size() == 1;
  const auto [mask, is_new] = masks_.try_emplace({hidden, rows, type}, Tape::kNoSlot);
  if (is_new && hidden != Tape::kNoSlot) {
    mask->second = tape.add({hidden}, [=, &vendor = device_.vendor](const Tensors& in) {
      return vendor.mask_of(in[0], rows, is_triangle, type);
    });
  }
  const Slot lengths = is_triangle ? Tape::kNoSlot : values_.lengths_of(rows_of_each(values_, keys));
  Tape::Slots inputs = {all_keys.all, all_values.all, hidden, mask->second, lengths, values_.batched(unturned, type)};
  if (rotates) {
    const std::vector<ValueId>& rope = absorbed_[keys.back()]->inputs;
    const at::ScalarType of_angles = device_.vendor.narrows ? type : at::kFloat;
    inputs.insert(inputs.end(), {values_.repeated(rope[1], unturned, of_angles),
                                 values_.repeated(rope[2], unturned, of_angles), values_.batched(rope[0], type),
                                 values_.batched(values.back(), type), all_keys.last, all_values.last});
  }
  inputs.resize(12, Tape::kNoSlot);
  Dims capacities;
  for (const ValueId id : keys) capacities.push_back(values_.rows(id));
  const auto attend = [=, &run = operators_](const Tensors& in) {
    const Rotation rotation{in[5], in[6], in[7], in[8], in[9], in[10], in[11]};
    return run(CachedAttention{rotation, in[0], in[1], in[2], in[3], capacities, in[4], layout, repeats_keys})[0];
  };
  values_.define(node.outputs[0], tape.add(inputs, attend), type);
}

void AttentionLowering::lower(const graph::Node& node, const op::Scores& scores) {
  const graph::AttentionLayout layout = scores.layout;
  const Ids keys = Ids(node.inputs).subspan(1);
  const Slot hidden = hidden_from_joined(keys, layout.causal);
  const Index most_keys = values_.shape(node.outputs[0]).cols / layout.heads;
  const auto score = [=](const Tensors& in) {
    const at::Tensor own = scores_of(in_heads(in[0], layout.heads), in_heads(in[1], layout.kv_heads), in[2]);
    const float never = -std::numeric_limits<float>::infinity();
    return at::constant_pad_nd(own, {0, most_keys - own.size(3)}, never).transpose(1, 2).flatten(2);
  };
  const Tape::Slots inputs = {values_[node.inputs[0]], values_.joined(keys, at::kFloat), hidden};
  values_.define(node.outputs[0], values_.tape.add(inputs, score), at::kFloat);
}

void AttentionLowering::lower(const graph::Node& node, const op::Mix& mix) {
  const auto weigh = [layout = mix.layout](const Tensors& in) {
    const at::Tensor weights = in_heads(in[0], layout.heads).transpose(1, 2).narrow(3, 0, in[1].size(1));
    return aten::mix(weights, in_heads(in[1], layout.kv_heads)).flatten(2);
  };
  const Tape::Slots inputs = {values_.as(node.inputs[0], at::kFloat),
                              values_.joined(Ids(node.inputs).subspan(1), at::kFloat)};
  values_.define(node.outputs[0], values_.tape.add(inputs, weigh), at::kFloat);
}

void AttentionLowering::lower(const graph::Node& node, const op::DroppingAttention& attention) {
  Tape& tape = values_.tape;
  const Index heads = attention.heads;
  const auto operand = [&](Index place) { return values_.batched(node.inputs[place], at::kFloat); };
  const Slot hidden = hidden_from(Ids(node.inputs).subspan(1, 1), /*causal=*/false);
  const Slot weights = tape.add({operand(0), operand(1), hidden}, [heads](const Tensors& in) {
    return scores_of(in_heads(in[0], heads), in_heads(in[1], heads), in[2]).softmax(3);
  });
  const Slot dropped = drop_out(values_, weights, attention.dropout, node.inputs[3], heads,
                                values_.rows(node.inputs[0]), values_.rows(node.inputs[1]));
  const auto weigh = [heads](const Tensors& in) { return mix(in[0], in_heads(in[1], heads)).flatten(2); };
  values_.define(node.outputs[0], tape.add({dropped, operand(2)}, weigh), at::kFloat);
}

}  // namespace sinew::aten
