#include "backends/torch/module/tape.h"

#include <cstring>
#include <ranges>
#include <set>

namespace sinew::aten {

Tape::Slot Tape::constant(const at::Tensor& tensor) {
  given_.push_back(tensor);
  return static_cast<Slot>(given_.size() - 1);
}

Tape::Slot Tape::given(int position) { return bound_.emplace_back(constant({}), position).first; }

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

void Tape::finish(const at::Tensor& bytes, const Slots& results) {
  for (const Upload& upload : uploads_) {
    given_[upload.slot] = bytes.narrow(0, upload.offset, upload.bytes).view(upload.type).view(upload.dims);
  }
  std::vector<bool> is_needed(given_.size());
  for (const Slot slot : results) is_needed[slot] = true;
  for (Line& line : std::views::reverse(lines_)) {
    for (const Slots* slots : {&line.outputs, &line.inputs}) {
      for (const Slot slot : *slots) {
        if (slot == kNoSlot || is_needed[slot]) continue;
        is_needed[slot] = true;
        line.spent.push_back(slot);
      }
    }
  }
  cut();
  std::set<Slot> alive;
  for (std::size_t part = 0; part + 1 < cuts_.size(); ++part) {
    for (std::size_t i = cuts_[part]; i < cuts_[part + 1]; ++i) {
      alive.insert(lines_[i].outputs.begin(), lines_[i].outputs.end());
      for (const Slot slot : lines_[i].spent) alive.erase(slot);
    }
    handed_on_.emplace_back(alive.begin(), alive.end());
  }
  handed_on_.back() = results;
}

void Tape::fill(const Call& call, std::byte* staging) const {
  for (const Upload& upload : uploads_) {
    std::byte* start = staging + upload.offset;
    if (upload.is_cleared) std::memset(start, 0, upload.bytes);
    for (Index i = 0; i < upload.dims[0]; ++i) upload.fill(call, i, start + i * (upload.bytes / upload.dims[0]));
  }
}

void Tape::bind(const Tensors& tensors) {
  for (const auto& [slot, position] : bound_) {
    const at::Tensor& tensor = tensors.at(position);
    given_[slot] = tensor.dim() == 2 ? tensor.unsqueeze(0) : tensor;
  }
}

std::vector<std::int64_t> Tape::given_to(std::size_t part) const {
  std::set<Slot> read;
  for (std::size_t i = cuts_.at(part); i < cuts_.at(part + 1); ++i) {
    read.insert(lines_[i].inputs.begin(), lines_[i].inputs.end());
  }
  std::set<std::int64_t> positions;
  for (const auto& [slot, position] : bound_) {
    if (read.contains(slot)) positions.insert(position);
  }
  return {positions.begin(), positions.end()};
}

Tensors Tape::run(std::size_t part, const Tensors& taken) const {
  Tensors tensors = given_;
  // A list of tensors cannot pass an undefined one through Python, so an empty one stands for it.
  for (std::size_t i = 0; i < taken.size(); ++i) {
    if (taken[i].numel() > 0) tensors[handed_on_.at(part - 1).at(i)] = taken[i];
  }
  tensors = run_lines(std::move(tensors), cuts_.at(part), cuts_.at(part + 1));
  Tensors handed;
  for (const Slot slot : handed_on_[part]) handed.push_back(tensors[slot].defined() ? tensors[slot] : at::empty({0}));
  return handed;
}

Tensors Tape::run_lines(Tensors tensors, std::size_t first, std::size_t end) const {
  for (const Line& line : std::span(lines_).subspan(first, end - first)) {
    Tensors inputs;
    for (const Slot slot : line.inputs) inputs.push_back(slot == kNoSlot ? at::Tensor() : tensors[slot]);
    Tensors outputs = line.step(inputs);
    for (std::size_t i = 0; i < line.outputs.size(); ++i) tensors[line.outputs[i]] = std::move(outputs.at(i));
    for (const Slot slot : line.spent) tensors[slot].reset();
  }
  return tensors;
}

}  // namespace sinew::aten
