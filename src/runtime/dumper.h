#pragma once

#include <array>
#include <map>
#include <set>

#include "graph/graph.h"
#include "runtime/bucket.h"
#include "trace/dump_writer.h"

namespace sinew {

/// Turns the values that a back end shows it into the entries of a dump. A module's entry holds its output and, for a
/// linear layer or a norm, its input too.
class Dumper {
 public:
  /// Refuses a folder that already holds steps from `first_step` on.
  Dumper(trace::DumpSettings settings, std::string_view precision, Index rank = 0, Index first_step = 0);

  Dumper(const Dumper&) = delete;
  Dumper& operator=(const Dumper&) = delete;
  /// Warns if no step was dumped, or if the dump is empty.
  ~Dumper();

  /// Chooses the values to watch in the graphs after their passes. Refuses patterns that match nothing.
  void plan(const graph::Graph& vision, const graph::Graph& main);
  bool watches(ModelGraph part, graph::ValueId id) const { return parts_[static_cast<int>(part)].watched.contains(id); }

  void begin_step(Index step);
  /// Tells whether this step is dumped and a pass has begun.
  bool is_on() const { return writer_ && passes_ != 0; }
  /// Starts one run of the graphs, whose samples and images have these counts.
  void begin_pass(std::vector<graph::Counts> samples, std::vector<graph::Counts> images);
  /// `values` holds a matrix for each sample. Each is padded to `rows` rows, or not at all if `rows` is 0.
  void record(ModelGraph part, graph::ValueId id, const float* values, Index rows, std::string_view dtype,
              bool is_gradient = false);
  /// Keeps an error for `end_step` to throw, for a caller that no exception may pass through.
  void defer(std::exception_ptr error) { deferred_error_ = std::move(error); }
  void add(const std::string& name, const Tensor& tensor);
  /// Adds the gradients module by module, from the last. `get` returns no tensor for a weight that is not trained.
  void add_weight_gradients(const std::function<Tensor(const std::string&)>& get);
  void end_step();

 private:
  struct Module {
    std::string name;
    Index call = 0;
    graph::ValueId input = graph::kNone;
  };

  struct Watched {
    graph::Shape shape;
    std::optional<Module> module;
  };

  struct Planned {
    std::map<graph::ValueId, Watched> watched;
    std::vector<std::string> weights;  ///< The weights are listed in the order of their use.
    std::vector<graph::Counts> counts;
    std::map<std::pair<graph::ValueId, bool>, std::string> seen;
  };

  void plan(ModelGraph part, const graph::Graph& graph);

  trace::DumpSettings settings_;
  std::string precision_;
  Index rank_;
  std::array<Planned, 2> parts_;
  std::map<std::string, Index> calls_;  ///< Counts each module's calls in one pass.
  std::optional<trace::DumpWriter> writer_;
  Index passes_ = 0;
  bool has_written_ = false;
  bool matches_only_weights_ = false;  ///< The dump is then empty, unless it gets the weights' gradients.
  std::exception_ptr deferred_error_;
};

}  // namespace sinew
