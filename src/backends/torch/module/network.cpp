#include "backends/torch/module/network.h"

#include <numeric>

#include "backends/torch/module/images.h"
#include "backends/torch/module/lowering.h"

namespace sinew::aten {
namespace {

using Slot = Tape::Slot;

const InputPointers& feed_at(const Call& call, Index place) {
  return call.samples[std::min(place, std::ssize(call.samples) - 1)].feed;
}

/// Gathers each sample's rows from a table, so that its cameras' rows lie back to back. The padding repeats the
/// sample's first row, because the table's other rows may be anything.
Slot features_of(const FeatureTable& table, graph::Length length, Values& main, graph::ValueId input, Index cameras) {
  const Index rows = main.rows(input);
  const auto fill = [=](const Call& call, Index place, void* out) {
    auto* ids = static_cast<std::int32_t*>(out);
    Index filled = 0;
    for (Index image = place * cameras; image < (place + 1) * cameras; ++image) {
      const Index own = std::min(length.at(view_at(call, cameras, image).feed.counts), rows - filled);
      std::iota(ids + filled, ids + filled + own, static_cast<std::int32_t>(table.image_at(call, image) * table.rows));
      filled += own;
    }
    std::fill(ids + filled, ids + rows, ids[0]);
  };
  return main.pick(table.features, 0, false, main.tape.upload({main.scope.batch, rows, 1}, at::kInt, fill));
}

void upload_all_but(Values& values, const std::vector<graph::ValueId>& made) {
  const Net& net = values.scope.net;
  for (Index i = 0; i < std::ssize(net.inputs); ++i) {
    if (std::ranges::count(made, net.inputs[i]) == 0 && net.values[net.inputs[i]].given < 0) values.upload_input(i);
  }
}

}  // namespace

Tape::Slots write_vision(const Program& program, const Bucket& bucket, Slot patches, const LoweringContext& context) {
  const auto feed_of = [cameras = bucket.cameras](const Call& call, Index place) -> const InputPointers& {
    return view_at(call, cameras, place).feed;
  };
  Values vision({ModelGraph::vision, program.vision, bucket.images(), bucket.vision_counts, feed_of, context.call},
                context.tape, context.constants);
  vision.define(program.vision.inputs[0], patches, at::kFloat);
  upload_all_but(vision, {program.vision.inputs[0]});
  lower(vision, context.operators, context.device, program.watcher);
  Tape::Slots outputs;
  for (const graph::ValueId id : program.vision.outputs) outputs.push_back(vision.batched(id, at::kFloat));
  return outputs;
}

Tape::Slots write_main(const Program& program, const Bucket& bucket, std::span<const FeatureTable> tables,
                       const LoweringContext& context) {
  Values main({ModelGraph::main, program.main, bucket.batch, bucket.counts, feed_at, context.call}, context.tape,
              context.constants);
  for (std::size_t i = 0; i < tables.size(); ++i) {
    const graph::Length length = program.vision.output_shape(i).rows;
    main.define(program.features[i], features_of(tables[i], length, main, program.features[i], bucket.cameras),
                at::kFloat);
  }
  upload_all_but(main, program.features);
  lower(main, context.operators, context.device, program.watcher);
  Tape::Slots outputs;
  for (const graph::ValueId id : program.main.outputs) outputs.push_back(main[id]);
  return outputs;
}

}  // namespace sinew::aten
