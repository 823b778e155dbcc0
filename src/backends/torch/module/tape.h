#pragma once

#include "backends/torch/module/vendor.h"
#include "backends/torch/program.h"

namespace sinew::aten {

/// A sequence of steps on fixed shapes. Everything that varies between calls comes in through its uploads, which are
/// contiguous in one buffer. So a run needs nothing from the host, and can be captured as a device graph.
class Tape {
 public:
  /// A slot identifies a tensor. kNoSlot stands for an undefined tensor.
  using Slot = int;
  using Slots = std::vector<Slot>;
  static constexpr Slot kNoSlot = -1;
  using Step = std::function<Tensors(const Tensors&)>;
  /// Writes the `index`th part along the first axis.
  using Fill = std::function<void(const Call&, Index index, void* out)>;

  /// No step of a differentiable tape writes in place.
  explicit Tape(bool is_differentiable = false) : is_differentiable_(is_differentiable) {}
  bool is_differentiable() const { return is_differentiable_; }

  Slot constant(const at::Tensor& tensor);
  /// Returns the slot of the tensor that `bind` will receive at this position.
  Slot given(int position);
  /// Adds an input. Bytes that `fill` does not write are zero, unless `is_cleared` is false.
  Slot upload(const Dims& dims, at::ScalarType type, Fill fill, bool is_cleared = true);
  Slots add(Slots inputs, int outputs, Step step);
  Slot add(Slots inputs, const std::function<at::Tensor(const Tensors&)>& step);
  /// Ends a part, which can be run on its own.
  void cut() { cuts_.push_back(lines_.size()); }

  Index upload_bytes() const { return upload_bytes_; }
  /// Completes the tape. Its uploads will be read from the start of `bytes`.
  void finish(const at::Tensor& bytes, const Slots& results = {});

  void fill(const Call& call, std::byte* staging) const;
  void run() const { run_lines(given_, 0, lines_.size()); }

  /// Supplies the `given` tensors. Each is [rows, columns], or has one such matrix for each sample.
  void bind(const Tensors& tensors);
  std::size_t parts() const { return handed_on_.size(); }
  /// Returns the positions of the `given` tensors that a part reads.
  std::vector<std::int64_t> given_to(std::size_t part) const;
  /// Runs one part on the previous part's outputs. The last part returns the tape's results.
  Tensors run(std::size_t part, const Tensors& taken) const;

 private:
  struct Upload {
    Slot slot;
    Dims dims;
    at::ScalarType type;
    Fill fill;
    bool is_cleared;
    Index offset;
    Index bytes;
  };

  struct Line {
    Slots inputs;
    Slots outputs;
    Step step;
    Slots spent;  ///< These slots are freed after the step, so that their memory can be reused.
  };

  Tensors run_lines(Tensors tensors, std::size_t first, std::size_t end) const;

  bool is_differentiable_;
  Tensors given_;  ///< The initial tensor of each slot.
  std::vector<std::pair<Slot, int>> bound_;
  std::vector<std::size_t> cuts_ = {0};
  std::vector<Slots> handed_on_;  ///< The slots that each part passes to the next.
  std::vector<Upload> uploads_;
  Index upload_bytes_ = 0;
  std::vector<Line> lines_;
};

}  // namespace sinew::aten
