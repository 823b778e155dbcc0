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

  Slot constant(const at::Tensor& tensor);
  /// What `fill` leaves is zero, unless `is_cleared` is false.
  Slot upload(const Dims& dims, at::ScalarType type, Fill fill, bool is_cleared = true);
  Slots add(Slots inputs, int outputs, Step step);
  Slot add(Slots inputs, const std::function<at::Tensor(const Tensors&)>& step);

  Index upload_bytes() const { return upload_bytes_; }
  /// Ends the writing. The uploads will be at the start of `bytes`.
  void finish(const at::Tensor& bytes);

  void fill(const Call& call, std::byte* staging) const;
  void run() const;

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

  Tensors given_;  ///< By slot.
  std::vector<Upload> uploads_;
  Index upload_bytes_ = 0;
  std::vector<Line> lines_;
};

}  // namespace sinew::aten
