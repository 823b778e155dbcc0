#include "backends/torch/module/tape.h"

#include <cstring>
#include <ranges>

namespace sinew::aten {

Tape::Slot Tape::constant(const at::Tensor& tensor) {
  given_.push_back(tensor);
  return static_cast<Slot>(given_.size() - 1);
}

Tape::Slot Tape::upload(const Dims& dims, at::ScalarType type, Fill fill, bool is_cleared) {
  constexpr Index kAlignment = 512;
  const Index bytes = c10::multiply_integers(dims) * static_cast<Index>(at::elementSize(type));
  uploads_.push_back({constant({}), dims, type, std::move(fill), is_cleared, upload_bytes_, bytes});
  upload_bytes_ += round_up(bytes, kAlignment);
  return uploads_.back().slot;
}

Tape::Slots Tape::add(Slots inputs, int outputs, Step step) {
  Slots slots(outputs);
  for (Slot& slot : slots) slot = constant({});
  lines_.push_back({std::move(inputs), slots, std::move(step)});
  return slots;
}

Tape::Slot Tape::add(Slots inputs, const std::function<at::Tensor(const Tensors&)>& step) {
  return add(std::move(inputs), 1, [step](const Tensors& in) { return Tensors{step(in)}; })[0];
}

void Tape::finish(const at::Tensor& bytes) {
  for (const Upload& upload : uploads_) {
    given_[upload.slot] = bytes.narrow(0, upload.offset, upload.bytes).view(upload.type).view(upload.dims);
  }
  std::vector<bool> is_needed(given_.size());
  for (Line& line : std::views::reverse(lines_)) {
    for (const Slots* slots : {&line.outputs, &line.inputs}) {
      for (const Slot slot : *slots) {
        if (slot == kNoSlot || is_needed[slot]) continue;
        is_needed[slot] = true;
        line.spent.push_back(slot);
      }
    }
  }
}

void Tape::fill(const Call& call, std::byte* staging) const {
  for (const Upload& upload : uploads_) {
    std::byte* start = staging + upload.offset;
    if (upload.is_cleared) std::memset(start, 0, upload.bytes);
    for (Index i = 0; i < upload.dims[0]; ++i) upload.fill(call, i, start + i * (upload.bytes / upload.dims[0]));
  }
}

void Tape::run() const {
  Tensors tensors = given_;
  for (const Line& line : lines_) {
    Tensors inputs;
    for (const Slot slot : line.inputs) inputs.push_back(slot == kNoSlot ? at::Tensor() : tensors[slot]);
    Tensors outputs = line.step(inputs);
    for (std::size_t i = 0; i < line.outputs.size(); ++i) tensors[line.outputs[i]] = std::move(outputs.at(i));
    for (const Slot slot : line.spent) tensors[slot].reset();
  }
}

}  // namespace sinew::aten
