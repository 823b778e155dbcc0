// Writes the dumps that docs/porting.md describes. python/sinew/_porting/dump_writer.py writes the same.
#pragma once

#include "base/reporter.h"
#include "base/tensor.h"
#include "trace/settings.h"

namespace sinew::trace {

struct DumpSettings {
  std::string folder;
  Ranges steps = {{{0, 0}}};
  Ranges ranks;
  std::vector<std::string> patterns;  ///< As a shell has them. With none, all names count.
  bool has_whole_tensors = false;

  bool takes(const std::string& name) const;
};

/// One step of one rank.
class DumpWriter {
 public:
  /// Slots, by their names, with what `add_tensor` gave for each.
  using Slots = std::vector<std::pair<std::string, std::string>>;

  static Path folder_of(const DumpSettings& settings, Index step, Index rank);
  DumpWriter(const DumpSettings& settings, Index step, Index rank, std::string_view precision);

  /// `dtype` is what it was before it became float32.
  std::string add_tensor(const Dims& dims, std::string_view dtype, std::span<const float> values);
  void add_entry(std::string_view path, std::string_view kind, Index call, const Slots& inputs, const Slots& outputs);
  /// Until then there is no dump.json.
  void finish();

 private:
  Path folder_;
  bool has_whole_tensors_;
  std::string text_;
  Index tensors_ = 0;
};

/// Its shape, and the CRC-32 of its values as float32, as a snapshot has them.
std::string hash_of(const Tensor& tensor);
std::map<std::string, std::string> hashes_of(const std::map<std::string, Tensor>& tensors, const Reporter& reporter);

}  // namespace sinew::trace
