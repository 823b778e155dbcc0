#include "inspect/dump/rows.h"

#include "base/scratch.h"

namespace sinew::dump {

void Rows::add(const Report& row) {
  const std::string text = encode(row) + ',';
  unwritten_ += text;
  starts_.push_back(starts_.back() + std::ssize(text));
  if (std::ssize(unwritten_) < kMiB) return;
  if (!file_) file_ = make_scratch_file();
  file_->write(std::exchange(unwritten_, {}));
}

std::string Rows::text(Index first, Index count) const {
  const Index start = starts_[first];
  const Index end = starts_[std::min(size(), first + count)] - 1;
  const Index written = starts_.back() - std::ssize(unwritten_);
  std::string text(std::max(start, std::min(end, written)) - start, '\0');
  if (file_) file_->read_at(start, std::as_writable_bytes(std::span(text)));
  const Index rest = std::max(start, written);
  return end > rest ? text + unwritten_.substr(rest - written, end - rest) : text;
}

}  // namespace sinew::dump
