#include "backends/torch/module/network.h"

#include "backends/torch/module/images.h"
#include "backends/torch/module/lowering.h"

namespace sinew::aten {
namespace {

using Slot = Tape::Slot;

const InputPointers& feed_at(const Call& call, Index place) {
  return call.samples[std::min(place, std::ssize(call.samples) - 1)].feed;
}

/// Rearranges a vision output from [images, rows, columns], so that each sample has its cameras' rows back to back.
Slot features_of(Values& vision, graph::ValueId output, Values& main, graph::ValueId input, Index cameras) {
  const Index most = vision.rows(output);
  const Slot padded = main.tape.add({vision.as(output, at::kFloat)}, [rows = cameras * most](const Tensors& in) {
    return in[0].reshape({-1, rows, in[0].size(2)});
  });
  const graph::Length length = vision.shape(output).rows;
  if (length.is_fixed()) return padded;
  const auto fill = [=](const Call& call, Index place, void* out) {
    auto* ids = static_cast<std::int32_t*>(out);
    for (Index camera = 0; camera < cameras; ++camera) {
      const Index own = length.at(view_at(call, cameras, place * cameras + camera).feed.counts);
      for (Index row = 0; row < own; ++row) *ids++ = static_cast<std::int32_t>(camera * most + row);
    }
  };
  return main.pick(padded, cameras * most, true,
                   main.tape.upload({main.scope.batch, main.rows(input), 1}, at::kInt, fill));
}

void upload_all_but(Values& values, const std::vector<graph::ValueId>& made) {
  const Net& net = values.scope.net;
  for (Index i = 0; i < std::ssize(net.inputs); ++i) {
    if (std::ranges::count(made, net.inputs[i]) == 0 && net.values[net.inputs[i]].given < 0) values.upload_input(i);
  }
}

}  // namespace

Tape::Slots write_program(const Program& program, const Bucket& bucket, Slot patches, const LoweringContext& context) {
  Values main({ModelGraph::main, program.main, bucket.batch, bucket.counts, feed_at, context.call}, context.tape,
              context.constants);
  if (bucket.cameras != 0) {
    const auto feed_of = [cameras = bucket.cameras](const Call& call, Index place) -> const InputPointers& {
      return view_at(call, cameras, place).feed;
    };
    Values vision({ModelGraph::vision, program.vision, bucket.images(), bucket.vision_counts, feed_of, context.call},
                  context.tape, context.constants);
    vision.define(program.vision.inputs[0], patches, at::kFloat);
    upload_all_but(vision, {program.vision.inputs[0]});
    lower(vision, context.operators, context.device, program.watcher);
    for (std::size_t i = 0; i < program.features.size(); ++i) {
      main.define(program.features[i],
                  features_of(vision, program.vision.outputs[i], main, program.features[i], bucket.cameras),
                  at::kFloat);
    }
  }
  upload_all_but(main, program.features);
  lower(main, context.operators, context.device, program.watcher);
  Tape::Slots outputs;
  for (const graph::ValueId id : program.main.outputs) outputs.push_back(main[id]);
  return outputs;
}

}  // namespace sinew::aten
