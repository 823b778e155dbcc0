#include "backends/torch/module/values.h"

#include <cstring>

namespace sinew::aten {

using graph::Counts;
using graph::Length;
using graph::ValueId;
using Slot = Tape::Slot;

Values::Values(Scope scope, Tape& tape, Constants& constants)
    : scope(std::move(scope)), tape(tape), constants(constants) {
  for (const Net::Value& value : this->scope.net.values) {
    types_.push_back(value.shape.dtype == DType::i32 ? at::kInt : at::kFloat);
    if (value.given >= 0) define(static_cast<ValueId>(types_.size() - 1), tape.given(value.given), at::kFloat);
  }
}

void Values::define(ValueId id, Slot slot, at::ScalarType type) {
  types_[id] = type;
  slots_[{id, type}] = slot;
}

void Values::upload_input(Index position) {
  const ValueId id = scope.net.inputs[position];
  const auto fill = [feed_of = scope.feed_of, own = shape(id), position](const Call& call, Index place, void* out) {
    const InputPointers& feed = feed_of(call, place);
    std::memcpy(out, feed.inputs[position], own.rows.at(feed.counts) * own.cols * sizeof(float));
  };
  define(id, tape.upload({scope.batch, rows(id), shape(id).cols}, type(id), fill), type(id));
}

const std::int32_t* Values::on_host(ValueId input, Index place) const {
  const Index position = std::ranges::find(scope.net.inputs, input) - scope.net.inputs.begin();
  return static_cast<const std::int32_t*>(scope.feed_of(*scope.call, place).inputs.at(position));
}

void Values::show(ValueId id, const Watcher& watcher) {
  const auto slot = slots_.find({id, types_[id]});
  if (!scope.net.values[id].is_watched || slot == slots_.end()) return;
  const auto record = [watcher, part = scope.part, id, batch = shape(id).batched ? scope.batch : 1](const at::Tensor& x,
                                                                                                    bool is_gradient) {
    const std::map<at::ScalarType, const char*> names = {
        {at::kBFloat16, "bfloat16"}, {at::kHalf, "float16"}, {at::kInt, "int32"}, {at::kFloat, "float32"}};
    const at::Tensor own = x.detach().cpu().to(at::kFloat).expand({batch, -1, -1}).contiguous();
    const WatchedValue watched{part,       id, own.const_data_ptr<float>(), own.size(1), names.at(x.scalar_type()),
                               is_gradient};
    watcher.record(watcher.self, &watched);
  };
  tape.add({slot->second}, 0, [watcher, record](const Tensors& in) {
    if (!watcher.is_on(watcher.self)) return Tensors();
    record(in[0], false);
    if (in[0].requires_grad()) {
      in[0].register_hook([record](const at::Tensor& gradient) {
        if (gradient.defined()) record(gradient, true);
      });
    }
    return Tensors();
  });
}

Slot Values::as(ValueId id, at::ScalarType type) {
  if (id == graph::kNone) return Tape::kNoSlot;
  if (const auto found = slots_.find({id, type}); found != slots_.end()) return found->second;
  const Slot slot = is_constant(id)
                        ? tape.constant(constants.get(scope.part, id, type))
                        : tape.add({slots_.at({id, types_[id]})}, [type](const Tensors& in) { return in[0].to(type); });
  return slots_[{id, type}] = slot;
}

Slot Values::repeated(ValueId id, ValueId whole, at::ScalarType type) {
  if (id == graph::kNone || shape(id).rows == shape(whole).rows || shape(id).rows == Length{1}) return as(id, type);
  const Slot ids =
      integers(rows(whole), [own = shape(id).rows](const Counts& n, Index row) { return row % own.at(n); });
  return pick(as(id, type), rows(id), shape(id).batched, ids);
}

Slot Values::batched(ValueId id, at::ScalarType type) {
  if (shape(id).batched) return as(id, type);
  return tape.add({as(id, type)}, [batch = scope.batch](const Tensors& in) { return in[0].expand({batch, -1, -1}); });
}

Slot Values::integers(Index rows, RowMap value_at) {
  const auto fill = [feed_of = scope.feed_of, rows, value_at = std::move(value_at)](const Call& call, Index place,
                                                                                    void* out) {
    const Counts& counts = feed_of(call, place).counts;
    for (Index row = 0; row < rows; ++row) {
      static_cast<std::int32_t*>(out)[row] = static_cast<std::int32_t>(value_at(counts, row));
    }
  };
  return tape.upload({scope.batch, rows, 1}, at::kInt, fill);
}

Slot Values::pick(Slot table, Index table_rows, bool is_batched, Slot ids) {
  if (is_batched && scope.batch > 1) {
    const auto [starts, is_new] = sample_starts_.try_emplace(table_rows);
    if (is_new) {
      starts->second = tape.upload({scope.batch, 1, 1}, at::kInt, [=](const Call&, Index place, void* out) {
        *static_cast<std::int32_t*>(out) = static_cast<std::int32_t>(place * table_rows);
      });
    }
    ids = tape.add({ids, starts->second}, [](const Tensors& in) { return in[0] + in[1]; });
  }
  return tape.add({table, ids}, [](const Tensors& in) {
    return in[0].flatten(0, 1).index_select(0, in[1].flatten()).view({in[1].size(0), in[1].size(1), -1});
  });
}

Slot Values::joined(std::span<const ValueId> parts, at::ScalarType type) {
  const bool is_batched = std::ranges::any_of(parts, [&](ValueId id) { return shape(id).batched; });
  Tape::Slots slots;
  std::vector<Length> lengths;
  Index total = 0;
  for (const ValueId id : parts) {
    slots.push_back(is_batched ? batched(id, type) : as(id, type));
    lengths.push_back(shape(id).rows);
    total += rows(id);
  }
  if (parts.size() == 1) return slots[0];
  const Slot padded = tape.add(slots, [](const Tensors& in) { return at::cat(in, 1); });
  if (std::all_of(lengths.begin(), lengths.end() - 1, std::mem_fn(&Length::is_fixed))) return padded;

  const auto source_of = [lengths, most = scope.counts](const Counts& counts, Index row) {
    Index start = 0;
    for (const Length& length : lengths) {
      if (row < length.at(counts)) return start + row;
      row -= length.at(counts);
      start += length.at(most);
    }
    return Index{0};
  };
  return pick(padded, total, true, integers(total, source_of));
}

Slot Values::padding_of(const std::vector<Length>& parts) {
  if (std::ranges::all_of(parts, &Length::is_fixed)) return Tape::kNoSlot;
  const auto [padding, is_new] = paddings_.try_emplace(parts);
  if (!is_new) return padding->second;
  Index total = 0;
  for (const Length& part : parts) total += part.at(scope.counts);
  const auto fill = [feed_of = scope.feed_of, parts, most = scope.counts](const Call& call, Index place, void* out) {
    auto* start = static_cast<bool*>(out);
    for (const Length& part : parts) {
      std::fill(start + part.at(feed_of(call, place).counts), start + part.at(most), true);
      start += part.at(most);
    }
  };
  return padding->second = tape.upload({scope.batch, 1, 1, total}, at::kBool, fill);
}

Slot Values::lengths_of(const std::vector<Length>& parts) {
  if (std::ranges::all_of(parts, &Length::is_fixed)) return Tape::kNoSlot;
  const auto [lengths, is_new] = lengths_.try_emplace(parts);
  if (!is_new) return lengths->second;
  const auto fill = [feed_of = scope.feed_of, parts](const Call& call, Index place, void* out) {
    std::ranges::transform(parts, static_cast<std::int32_t*>(out), [&](const Length& part) {
      return static_cast<std::int32_t>(part.at(feed_of(call, place).counts));
    });
  };
  return lengths->second = tape.upload({scope.batch, std::ssize(parts)}, at::kInt, fill);
}

}  // namespace sinew::aten
