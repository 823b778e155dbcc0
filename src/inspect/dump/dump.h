// Reads tensor dumps in Sinew's format, which docs/porting.md describes, and in msprobe's.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace sinew::dump {

enum class Role : std::uint8_t { input, output, parameter, setting };

/// A tensor or a plain argument, as dump.json describes it.
struct Slot {
  std::string name;  ///< The name is relative to the entry, such as "output.0".
  Role role = Role::input;
  std::string dtype;  ///< This is PyTorch's name for the dtype, without "torch.".
  Dims dims;
  double max = NAN;
  double min = NAN;
  double mean = NAN;
  double norm = NAN;
  /// For msprobe's dumps these counts are 0 or 1, because its statistics only show whether there are any.
  Index nans = 0;
  Index infinities = 0;
  std::vector<float> sample;
  std::string file;
  std::string value;  ///< Only a setting has a value.

  bool is_float() const { return dtype.find("float") != std::string::npos; }
};

/// One forward or backward call of a module or function. It is listed after the calls that it encloses.
struct Entry {
  std::string name;
  std::string other_key;  ///< It is empty if the key is the name, since a dump can have millions of calls.
  std::size_t path_size = 0;
  std::string kind;  ///< "forward", "backward" or "parameters_grad".
  bool has_path = true;
  std::vector<Slot> slots;

  /// A call has the same key in every dump format.
  const std::string& key() const { return other_key.empty() ? name : other_key; }
  /// Returns the module's path in the model.
  std::string path() const { return key().substr(0, path_size); }
};

/// The dump of one step of one rank.
struct Dump {
  static constexpr Index kVersion = 1;
  static constexpr Index kMaxSlots = 5'000'000;

  Path tensors;  ///< This folder holds the tensor files.
  bool is_own = false;
  std::string precision;  ///< This is the precision that the engine computed in, which the dtypes do not show.
  std::vector<Entry> entries;
};

struct DumpLocation {
  Index step = 0;
  Index rank = 0;
  Path file;
};

/// Finds every dump.json under `root`, sorted by step and rank.
std::vector<DumpLocation> find_dumps(const Path& root);
Dump read_dump(const Path& file);

}  // namespace sinew::dump
