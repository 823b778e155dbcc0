// The nodes that compute each output row from one row, or a few rows, of each input.
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "backends/cpu/binder.h"
#include "backends/cpu/windows.h"
#include "base/error.h"

namespace sinew::cpu {
namespace {

using graph::Node;
namespace op = graph::op;

/// The kernels and matrices that a row-wise node uses.
struct Operands {
  const Kernels& kernels;
  std::vector<Matrix> in;
  std::vector<Matrix> out;
  Index cols;  ///< The number of columns in the result.
};

Operands operands_of(Binder& binder, const Node& node) {
  return {binder.runtime().kernels, binder.matrices(node.inputs), binder.matrices(node.outputs),
          binder.graph().shape(node.outputs[0]).cols};
}

template <class Body>
Step each_row(Binder& binder, const Node& node, Body body) {
  const Runtime& runtime = binder.runtime();
  return [&runtime, body = std::move(body), operands = operands_of(binder, node)] {
    const RowLayout& rows = *operands.out[0].rows;
    runtime.for_each_row(rows.total(), operands.cols,
                         [&](Index row, int /*thread*/) { body(operands, rows.locate(row)); });
  };
}

/// Calls `body(operands, first, count)` on runs of values that span rows, for a node whose operands all have one shape.
template <class Body>
Step each_run(Binder& binder, const Node& node, Body body) {
  const Runtime& runtime = binder.runtime();
  return [&runtime, body = std::move(body), operands = operands_of(binder, node)] {
    const Split split = split_rows(operands.out[0].rows->total(), operands.cols, runtime.pool->threads());
    runtime.pool->run(split.parts, [&](Index part, int /*thread*/) {
      body(operands, split[part].begin * operands.cols, (split[part].end - split[part].begin) * operands.cols);
    });
  };
}

Step elementwise(Binder& binder, const Node& node, bool multiply) {
  if (binder.graph().shape(node.inputs[0]) == binder.graph().shape(node.inputs[1])) {
    return each_run(binder, node, [multiply](const Operands& o, Index first, Index count) {
      const float* b = o.in[1].data + first;
      o.kernels.scale_shift(o.in[0].data + first, multiply ? b : nullptr, multiply ? nullptr : b, count,
                            o.out[0].data + first);
    });
  }
  return each_row(binder, node, [multiply](const Operands& o, RowRef ref) {
    const float* b = o.in[1][ref];
    for (Index col = 0; col < o.cols; col += o.in[1].cols) {
      o.kernels.scale_shift(o.in[0][ref] + col, multiply ? b : nullptr, multiply ? nullptr : b, o.in[1].cols,
                            o.out[0][ref] + col);
    }
  });
}

Step normalize(Binder& binder, const Node& node) {
  if (binder.handover(node.outputs.back()).norm != nullptr) return [] {};
  return each_row(binder, node,
                  [rows = norm_rows(binder, node)](const Operands& o, RowRef ref) { rows(ref, o.out.back()[ref]); });
}

Index id_at(const float* cell, Index table_rows) {
  std::int32_t id = 0;
  std::memcpy(&id, cell, sizeof id);
  ensure(id >= 0 && id < table_rows, "an id must lie inside its table");
  return id;
}

}  // namespace

Step bind(Binder& binder, const Node& node, const op::Positions& op) {
  const graph::Shape before{.rows = op.start, .batched = !op.start.is_fixed()};
  return each_row(binder, node, [&before = binder.layout(before)](const Operands& o, RowRef ref) {
    const auto position = static_cast<std::int32_t>(before.count(ref.sample) + ref.row);
    std::memcpy(o.out[0][ref], &position, sizeof position);
  });
}

Step bind(Binder& binder, const Node& node, const op::Gather& /*op*/) {
  const graph::Graph& graph = binder.graph();
  if (!graph.is_constant(node.inputs[0])) {
    return each_row(binder, node, [](const Operands& o, RowRef ref) {
      const Index id = id_at(o.in[1][ref], o.in[0].rows->count(ref.sample));
      std::copy_n(o.in[0][{ref.sample, id}], o.cols, o.out[0][ref]);
    });
  }
  return [&table = binder.table(node.inputs[0]), table_rows = graph.max_rows(node.inputs[0]),
          ids = binder.matrix(node.inputs[1]), out = binder.matrix(node.outputs[0])] {
    for (Index row = 0; row < out.rows->total(); ++row) {
      table.read(id_at(ids.data + row, table_rows), out.data + row * out.cols);
    }
  };
}

Step bind(Binder& binder, const Node& node, const op::Sinusoid& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    float* sines = o.out[0][ref];
    for (Index i = 0; i < o.cols / 2; ++i) {
      const double angle = op.frequencies[i] * *o.in[0][ref];
      sines[i] = static_cast<float>(std::sin(angle));
      sines[o.cols / 2 + i] = static_cast<float>(std::cos(angle));
    }
  });
}

Step bind(Binder& binder, const Node& node, const op::Affine& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    const float* x = o.in[0][ref];
    std::transform(x, x + o.cols, o.out[0][ref], [op](float value) { return value * op.scale + op.offset; });
  });
}

Step bind(Binder& binder, const Node& node, const op::Add& /*op*/) { return elementwise(binder, node, false); }
Step bind(Binder& binder, const Node& node, const op::Multiply& /*op*/) { return elementwise(binder, node, true); }

Step bind(Binder& binder, const Node& node, const op::Activate& op) {
  return each_run(binder, node, [op](const Operands& o, Index first, Index count) {
    o.kernels.activate(op.activation, o.in[0].data + first, count, o.out[0].data + first);
  });
}

RowSource norm_rows(Binder& binder, const Node& node) {
  if (const auto* fused = node.as<op::AddNorm>()) {
    return [o = operands_of(binder, node), norm = fused->norm](RowRef ref, float* out) {
      const float* const sum = prefetch_next(o.out[0], ref);
      o.kernels.scale_shift(prefetch_next(o.in[1], ref), o.in[2][ref], prefetch_next(o.in[0], ref), o.cols,
                            o.out[0][ref]);
      o.kernels.norm(norm, sum, o.in[3][ref], o.in[4][ref], o.cols, out);
      return out;
    };
  }
  return [o = operands_of(binder, node), norm = *node.as<op::Norm>()](RowRef ref, float* out) {
    const float* const x = prefetch_next(o.in[0], ref);
    for (Index col = 0; col < o.cols; col += o.in[1].cols) {
      o.kernels.norm(norm, x + col, o.in[1][ref], o.in[2][ref], o.in[1].cols, out + col);
    }
    return out;
  };
}

Step bind(Binder& binder, const Node& node, const op::Norm& /*op*/) { return normalize(binder, node); }
Step bind(Binder& binder, const Node& node, const op::AddNorm& /*op*/) { return normalize(binder, node); }

Step bind(Binder& binder, const Node& node, const op::Columns& op) {
  return each_row(binder, node,
                  [op](const Operands& o, RowRef ref) { std::copy_n(o.in[0][ref] + op.first, o.cols, o.out[0][ref]); });
}

Step bind(Binder& binder, const Node& node, const op::JoinRows& /*op*/) {
  return each_row(binder, node,
                  [](const Operands& o, RowRef ref) { std::copy_n(joined_row(o.in, ref), o.cols, o.out[0][ref]); });
}

Step bind(Binder& binder, const Node& node, const op::JoinColumns& /*op*/) {
  return each_row(binder, node, [](const Operands& o, RowRef ref) {
    float* out = o.out[0][ref];
    for (const Matrix& part : o.in) out = std::copy_n(part[ref], part.cols, out);
  });
}

Step bind(Binder& binder, const Node& node, const op::Interleave& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    float* out = o.out[0][ref];
    for (Index part = 0; part < op.count; ++part) {
      const float* in = o.in[0][{ref.sample, ref.row * op.count + part}];
      for (Index col = 0; col < o.in[0].cols; ++col) out[col * op.count + part] = in[col];
    }
  });
}

Step bind(Binder& binder, const Node& node, const op::Flatten& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    std::copy_n(o.in[0][{ref.sample, ref.row * op.count}], o.cols, o.out[0][ref]);
  });
}

Step bind(Binder& binder, const Node& node, const op::Unfold& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    const Windows windows(op.window, o.in[0], o.in[1], ref.sample);
    windows.copy(windows.centre_of(ref.row), o.out[0][ref]);
  });
}

Step bind(Binder& binder, const Node& node, const op::MaxPool& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    float* const out = o.out[0][ref];
    std::fill_n(out, o.cols, -std::numeric_limits<float>::infinity());
    const Windows windows(op.window, o.in[0], o.in[1], ref.sample);
    windows.for_each_run(windows.centre_of(ref.row), [&](Index first, Index count) {
      for (Index i = 0; i < count; ++i) {
        o.kernels.maximum(out, first != Windows::kOutside ? o.in[0].data + (first + i) * o.cols : nullptr, o.cols, out);
      }
    });
  });
}

Step bind(Binder& binder, const Node& node, const op::RotateHalf& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    const Index half = op.head_dim / 2;
    for (Index col = 0; col < o.cols; col += op.head_dim) {
      const float* head = o.in[0][ref] + col;
      std::copy_n(head, half, std::transform(head + half, head + 2 * half, o.out[0][ref] + col, std::negate()));
    }
  });
}

Step bind(Binder& binder, const Node& node, const op::Rope& /*op*/) {
  return each_row(binder, node, [](const Operands& o, RowRef ref) {
    const Index head_dim = o.in[1].cols;
    for (Index col = 0; col < o.cols; col += head_dim) {
      o.kernels.rope(o.in[0][ref] + col, o.in[1][ref], o.in[2][ref], head_dim, o.out[0][ref] + col);
    }
  });
}

Step bind(Binder& binder, const Node& node, const op::Softmax& op) {
  return each_row(binder, node, [op](const Operands& o, RowRef ref) {
    const Index width = o.cols / op.groups;
    for (Index col = 0; col < o.cols; col += width) {
      float* out = o.out[0][ref] + col;
      o.kernels.multiply_by(out, 1 / o.kernels.exponentiate(o.in[0][ref] + col, width, out), width, out);
    }
  });
}

}  // namespace sinew::cpu
