// Dumps of tensors: Sinew's own, which docs/porting.md describes, and msprobe's.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace sinew::dump {

enum class Role : std::uint8_t { input, output, parameter, setting };

/// A tensor as the index tells of it, or a plain argument.
struct Slot {
  std::string name;  ///< Within its entry, as "output.0".
  Role role = Role::input;
  std::string dtype;  ///< As PyTorch has it, without "torch.".
  Dims dims;
  double max = NAN;
  double min = NAN;
  double mean = NAN;
  double norm = NAN;
  /// msprobe's statistics tell only whether there is any.
  Index nans = 0;
  Index infinities = 0;
  std::vector<double> sample;
  std::string file;
  std::string value;  ///< Of a setting.

  bool is_float() const { return dtype.find("float") != std::string::npos; }
};

/// One call of a module or a function, in one direction. It stands after those that it encloses.
struct Entry {
  std::string name;
  std::string key;   ///< The same in every format.
  std::string path;  ///< Of the module.
  std::string kind;  ///< "forward", "backward" or "parameters_grad".
  bool has_path = true;
  std::vector<Slot> slots;
};

/// One step of one rank.
struct Dump {
  static constexpr Index kVersion = 1;
  static constexpr Index kMaxSlots = 5'000'000;

  Path tensors;  ///< The folder.
  bool is_own = false;
  std::string precision;  ///< Of the engine's arithmetic, which its dtypes do not show.
  std::vector<Entry> entries;
};

struct Place {
  Index step = 0;
  Index rank = 0;
  Path file;
};

/// Each dump.json in a tree, in the order of steps and ranks.
std::vector<Place> find_dumps(const Path& root);
Dump read_dump(const Path& file);

}  // namespace sinew::dump
