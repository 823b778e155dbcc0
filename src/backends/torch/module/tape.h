#pragma once

#include "backends/torch/module/vendor.h"
#include "backends/torch/program.h"

namespace sinew::aten {

/// A straight line of steps on fixed shapes. What differs between two calls comes in through its uploads, which lie
/// back to back in one buffer. So running it asks nothing of the host, and it can be captured.
class Tape {
 public:
  /// Names a tensor. kNoSlot is one that is not defined.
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
  /// One of the tensors that `bind` will get.
  Slot given(int position);
  /// What `fill` leaves is zero, unless `is_cleared` is false.
  Slot upload(const Dims& dims, at::ScalarType type, Fill fill, bool is_cleared = true);
  Slots add(Slots inputs, int outputs, Step step);
  Slot add(Slots inputs, const std::function<at::Tensor(const Tensors&)>& step);
  /// Ends a part, which can be run on its own.
  void cut() { cuts_.push_back(lines_.size()); }

  Index upload_bytes() const { return upload_bytes_; }
  /// Ends the writing. The uploads will be at the start of `bytes`.
  void finish(const at::Tensor& bytes, const Slots& results = {});

  void fill(const Call& call, std::byte* staging) const;
  void run() const { run_lines(given_, 0, lines_.size()); }

  /// Each is [rows, columns], or has one such matrix for each sample.
  void bind(const Tensors& tensors);
  std::size_t parts() const { return handed_on_.size(); }
  /// Takes what the part before it gave. The last gives the results.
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
    Slots spent;  ///< Freed after it, so that their memory serves again.
  };

  Tensors run_lines(Tensors tensors, std::size_t first, std::size_t end) const;

  bool is_differentiable_;
  Tensors given_;  ///< By slot.
  std::vector<std::pair<Slot, int>> bound_;
  std::vector<std::size_t> cuts_ = {0};
  std::vector<Slots> handed_on_;  ///< By part.
  std::vector<Upload> uploads_;
  Index upload_bytes_ = 0;
  std::vector<Line> lines_;
};

}  // namespace sinew::aten
