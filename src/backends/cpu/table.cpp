#include "backends/cpu/table.h"

#include <xxhash.h>

#include "base/file.h"

namespace sinew::cpu {

Table::Table(const Tensor& tensor, Index rows, ThreadPool& pool, Index most_copied_bytes)
    : tensor_(tensor.loaded()), cols_(tensor.count() / rows), row_bytes_(tensor.byte_size() / rows) {
  if (tensor_.file() == nullptr) return;
  if (tensor_.byte_size() <= most_copied_bytes) {
    tensor_ = {tensor_.dtype(), tensor_.dims(), std::span(tensor_.data(), tensor_.byte_size())};
    tensor.evict();
    return;
  }
  checksums_.resize(rows);
  const Index block_rows = std::max<Index>(1, kMiB / 4 / row_bytes_);
  std::vector<std::vector<std::byte>> blocks(pool.threads(), std::vector<std::byte>(block_rows * row_bytes_));
  pool.run(ceil_div(rows, block_rows), [&](Index block, int thread) {
    const Index first = block * block_rows;
    const Index count = std::min(block_rows, rows - first);
    read_file(first, std::span(blocks[thread]).first(count * row_bytes_));
    for (Index i = 0; i < count; ++i) checksums_[first + i] = XXH3_64bits(&blocks[thread][i * row_bytes_], row_bytes_);
  });
}

void Table::read_file(Index first_row, std::span<std::byte> bytes) const {
  const MappedFile& file = *tensor_.file();
  const Index start = reinterpret_cast<const char*>(tensor_.data()) - file.bytes().data();
  file.file().read_at(start + first_row * row_bytes_, bytes);
}

void Table::read(Index row, float* out) {
  if (checksums_.empty()) return tensor_.read(row * cols_, cols_, out);
  if (!kept_.contains(row)) {
    const File& file = tensor_.file()->file();
    std::vector<std::byte> bytes(row_bytes_);
    const bool is_whole = file.size() >= std::ssize(tensor_.file()->bytes());
    if (is_whole) read_file(row, bytes);
    if (!is_whole || XXH3_64bits(bytes.data(), bytes.size()) != checksums_[row]) {
      fail_in(file.path(), "has changed since the policy was loaded, and this prompt needs more of it; load it again");
    }
    kept_.emplace(row, Tensor(tensor_.dtype(), {cols_}, bytes));
  }
  kept_.at(row).read(0, cols_, out);
}

}  // namespace sinew::cpu
