#pragma once

#include "backends/torch/module/constants.h"
#include "backends/torch/module/tape.h"

namespace sinew::aten {

/// A net in one bucket.
struct Scope {
  ModelGraph part;
  const Net& net;
  Index batch;
  graph::Counts counts;
  /// Returns the call's inputs for a position in the batch. Positions that the call leaves empty repeat one of its
  /// samples.
  std::function<const InputPointers&(const Call&, Index place)> feed_of;
  /// A loss's tape is written anew for each batch, so its steps may depend on this call. A model's tape has none.
  const Call* call = nullptr;
};

/// Maps a net's values to slots of a tape. Each is [batch or 1, the bucket's rows, columns]. A sample's real rows come
/// first. The padding rows are finite, and never affect a real row.
///
/// Values that depend only on the counts, such as positions and masks, are computed on the host and uploaded.
class Values {
 public:
  using Slot = Tape::Slot;
  using RowMap = std::function<Index(const graph::Counts&, Index row)>;

  Values(Scope scope, Tape& tape, Constants& constants);

  const graph::Shape& shape(graph::ValueId id) const { return scope.net.values[id].shape; }
  bool is_constant(graph::ValueId id) const { return scope.net.values[id].is_constant; }
  Index rows(graph::ValueId id) const { return shape(id).rows.at(scope.counts); }
  at::ScalarType type(graph::ValueId id) const { return types_[id]; }

  void define(graph::ValueId id, Slot slot, at::ScalarType type);
  void upload_input(Index position);
  /// Returns a sample's values of an input of integers. The scope must have a call.
  const std::int32_t* on_host(graph::ValueId input, Index place) const;
  /// Passes the value to the watcher, if it is watched and has a slot of its own.
  void show(graph::ValueId id, const Watcher& watcher);

  /// Returns the value cast to `type`, or kNoSlot for kNone.
  Slot as(graph::ValueId id, at::ScalarType type);
  Slot operator[](graph::ValueId id) { return id == graph::kNone ? Tape::kNoSlot : as(id, types_[id]); }
  /// Returns the value with either one row or its rows repeated to match `whole`.
  Slot repeated(graph::ValueId id, graph::ValueId whole, at::ScalarType type);
  /// Returns the value with a matrix for each sample, expanding it if the batch shares one.
  Slot batched(graph::ValueId id, at::ScalarType type);

  /// Uploads integers of the shape [batch, rows, 1], which the host computes from each sample's counts.
  Slot integers(Index rows, RowMap value_at);
  /// Gathers the rows of a table. `ids` count from each sample's first row.
  Slot pick(Slot table, Index table_rows, bool is_batched, Slot ids);
  /// Concatenates the parts' real rows for each sample, with no padding between them.
  Slot joined(std::span<const graph::ValueId> parts, at::ScalarType type);
  /// Returns a mask [batch, 1, 1, rows] for padded parts that are concatenated, which is true at the padding. Returns
  /// kNoSlot if all parts have fixed lengths.
  Slot padding_of(const std::vector<graph::Length>& parts);
  /// Returns the real rows of the same parts, as int32 [batch, parts], or kNoSlot if all have fixed lengths.
  Slot lengths_of(const std::vector<graph::Length>& parts);

  const Scope scope;
  Tape& tape;
  Constants& constants;

 private:
  std::vector<at::ScalarType> types_;
  std::map<std::pair<graph::ValueId, at::ScalarType>, Slot> slots_;
  std::map<Index, Slot> sample_starts_;
  std::map<std::vector<graph::Length>, Slot> paddings_;
  std::map<std::vector<graph::Length>, Slot> lengths_;
};

}  // namespace sinew::aten
