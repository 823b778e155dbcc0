#include "inspect/dump/diff.h"

#include <fmt/ranges.h>

#include <set>
#include <unordered_map>
#include <utility>

#include "base/cores.h"
#include "base/text.h"
#include "inspect/dump/metrics.h"

namespace sinew::dump {
namespace {

/// Thresholds for a tensor's relative error, which is the L2 norm of the difference over the expected L2 norm.
struct ErrorLimits {
  std::string_view precision;
  std::string_view dtype;
  /// An error counts as a jump when it is ten times the worst error so far, and at least `floor`. If earlier tensors
  /// were not exact, that minimum rises towards `ceiling`.
  double floor;
  double ceiling;
  double drift;  ///< Rounding cannot explain a larger error than this, however slowly it grew.
};

/// The precisions are ordered from coarsest to finest.
constexpr std::array<ErrorLimits, 4> kErrorLimits = {{{"int8", "", 0.15, 0.2, 0.7},
                                                      {"bf16", "bfloat16", 0.04, 0.1, 0.5},
                                                      {"f16", "float16", 0.005, 0.02, 0.2},
                                                      {"f32", "float32", 1e-5, 1e-4, 1e-3}}};

/// A run uses a precision if over a quarter of its outputs have that dtype. A single stray cast is a fault instead.
bool computes_in(const Dump& dump, const ErrorLimits& limits) {
  Index all = 0;
  Index own = 0;
  for (const Entry& entry : dump.entries) {
    for (const Slot& slot : entry.slots) {
      all += slot.role == Role::output && slot.is_float() ? 1 : 0;
      own += slot.role == Role::output && slot.dtype == limits.dtype ? 1 : 0;
    }
  }
  return dump.precision == limits.precision || 4 * own > all;
}

Dims without_ones(Dims dims) {
  std::erase(dims, 1);
  return dims;
}

struct TensorPair {
  const Slot* expected;
  const Slot* actual;
  Metrics metrics;
  double error = 0;
  std::string fault;  ///< This says why the tensor is bad regardless of its error, and is otherwise empty.
  bool is_bad = false;
  Index place = 0;
};

struct EntryPair {
  const Entry* entry;
  std::vector<TensorPair> rows;

  const TensorPair* first_bad(Role role) const {
    const auto found =
        std::ranges::find_if(rows, [&](const TensorPair& row) { return row.is_bad && row.actual->role == role; });
    return found == rows.end() ? nullptr : &*found;
  }
};

std::string name_of(const Entry& entry) {
  return !entry.has_path ? entry.name : (entry.path().empty() ? "(model)" : entry.path());
}

std::string fault_of(const TensorPair& row) {
  return row.fault.empty() ? fmt::format("has a relative error of {:.3g}", row.error) : row.fault;
}

/// What a rank's earlier steps have shown.
struct RankHistory {
  double level = 0;  ///< This is the worst error so far that did not count as a fault.
  bool has_gradients = false;
};

bool has_gradients(const Dump& dump) { return std::ranges::count(dump.entries, "parameters_grad", &Entry::kind) != 0; }

/// Compares the two dumps of one step of one rank.
class StepComparison {
 public:
  StepComparison(const DumpLocation& expected, const DumpLocation& actual, std::optional<double> tolerance,
                 RankHistory& history)
      : expected_(read_dump(expected.file)),
        actual_(read_dump(actual.file)),
        place_(actual),
        level_(history.level),
        follows_update_(std::exchange(history.has_gradients, history.has_gradients || has_gradients(actual_))),
        update_limit_(follows_update_ ? 10 * std::sqrt(level_) : 0) {
    limits = *std::find_if(kErrorLimits.begin(), kErrorLimits.end() - 1, [&](const ErrorLimits& own) {
      return computes_in(expected_, own) || computes_in(actual_, own);
    });
    is_in_one_type_ = limits.precision == "f32";
    if (tolerance) {
      limits = {limits.precision, limits.dtype, *tolerance, *tolerance, std::max(limits.drift, *tolerance)};
    }
  }

  /// `add_row` returns the row's place in the table.
  void run(ThreadPool& pool, const std::function<Index(const Report&)>& add_row,
           const std::function<void(double)>& progress) {
    pairs_.reserve(actual_.entries.size());
    std::unordered_map<std::string_view, const Entry*> by_key;
    for (const Entry& entry : expected_.entries) by_key[entry.key()] = &entry;
    for (const Entry& entry : actual_.entries) {
      progress(static_cast<double>(&entry - actual_.entries.data()) / static_cast<double>(actual_.entries.size()));
      const auto match = by_key.extract(entry.key());
      if (!match) {
        only_actual.push_back(entry.name);
        continue;
      }
      EntryPair& pair = pairs_.emplace_back(measure(*match.mapped(), entry, pool));
      judge(pair);
    }
    find_missing_gradients(expected_, actual_, "is missing: no gradient reaches that weight");
    find_missing_gradients(actual_, expected_, "is not expected: the other run gives that weight no gradient");
    for (EntryPair& pair : pairs_) {
      for (TensorPair& row : pair.rows) {
        if (row.actual->role != Role::setting) row.place = add_row(describe(*pair.entry, row));
      }
    }
    for (const Entry& entry : expected_.entries) {
      if (by_key.contains(entry.key())) only_expected.push_back(entry.name);
    }
  }

  /// Returns the first bad tensor and the operator that produced it, or null.
  Report divergence() const {
    for (auto pair = pairs_.begin(); pair != pairs_.end(); ++pair) {
      const TensorPair* input = pair->first_bad(Role::input);
      const TensorPair* output = pair->first_bad(Role::output);
      const TensorPair* parameter = pair->first_bad(Role::parameter);
      const TensorPair* row = input != nullptr ? input : (output != nullptr ? output : parameter);
      if (row == nullptr) continue;
      auto [culprit, cause] =
          input != nullptr ? blame_caller(pair) : std::pair(name_of(*pair->entry), own_cause(*pair));
      if (input == nullptr && parameter != nullptr && follows_update_) {
        culprit = "";
        cause += ", although the previous step agreed, so check the optimiser";
      }
      return {{"first_divergence", tensor_name(*pair->entry, *row)},
              {"operator", culprit},
              {"fault", fault_of(*row)},
              {"cause", cause},
              {"step", place_.step},
              {"rank", place_.rank},
              {"row", row->place},
              {"position", pair - pairs_.begin()}};
    }
    return nullptr;
  }

  ErrorLimits limits;
  std::optional<std::string> drifted;
  std::vector<std::string> only_expected, only_actual;
  bool has_whole_tensors = false;

 private:
  static std::string tensor_name(const Entry& entry, const TensorPair& row) {
    return fmt::format("{}.{}", entry.name, row.actual->name);
  }

  static Path file_of(const Dump& dump, const Slot& slot) {
    if (slot.file.find('/') != std::string::npos) {
      fail_in(dump.tensors, "dump.json names the tensor file {:?}, which is not a plain file name", slot.file);
    }
    return dump.tensors / slot.file;
  }

  Metrics measure(const Slot& expected, const Slot& actual, ThreadPool& pool) {
    if (expected.file.empty() || actual.file.empty()) return compare_statistics(expected, actual);
    has_whole_tensors = true;
    // Results are cached, because one operator's output file is also the next one's input.
    const auto [known, is_new] = measured_.try_emplace(expected.file + "/" + actual.file);
    if (is_new) {
      known->second =
          compare_files(file_of(expected_, expected), file_of(actual_, actual), count_of(actual.dims), pool);
    }
    return known->second;
  }

  EntryPair measure(const Entry& expected, const Entry& actual, ThreadPool& pool) {
    std::unordered_map<std::string_view, const Slot*> by_name;
    for (const Slot& slot : expected.slots) by_name[slot.name] = &slot;
    EntryPair pair{&actual};
    pair.rows.reserve(actual.slots.size());
    for (const Slot& slot : actual.slots) {
      if (!by_name.contains(slot.name) || by_name[slot.name]->role != slot.role) continue;
      TensorPair& row = pair.rows.emplace_back(TensorPair{by_name[slot.name], &slot});
      if (slot.role == Role::setting) continue;
      if (without_ones(row.expected->dims) != without_ones(slot.dims)) {
        row.fault = fmt::format("has the shape {}, not {}", slot.dims, row.expected->dims);
        continue;
      }
      row.metrics = measure(*row.expected, slot, pool);
      if (!row.metrics.agrees_on_finite) {
        row.fault = row.metrics.nans + row.metrics.infinities == 0
                        ? "lacks a NaN or an infinity that is expected"
                        : fmt::format("has {} where none is expected", row.metrics.nans != 0 ? "NaN" : "infinity");
      } else if (is_in_one_type_ && slot.is_float() && slot.dtype != row.expected->dtype &&
                 !both_are_wide_floats(slot, *row.expected)) {
        row.fault = fmt::format("is {}, not {}", slot.dtype, row.expected->dtype);
      }
    }
    return pair;
  }

  /// NPUs have no float64, so float32 and float64 count as the same dtype.
  static bool both_are_wide_floats(const Slot& one, const Slot& other) {
    return std::ranges::all_of(std::array{&one, &other},
                               [](const Slot* slot) { return slot->dtype == "float32" || slot->dtype == "float64"; });
  }

  void judge(EntryPair& pair) {
    // Some gradients and biases are zero except for rounding, so their error is taken relative to the largest tensor
    // with the same role in the call.
    std::array<double, 4> largest_norm{};
    for (const TensorPair& row : pair.rows) {
      const Role role = row.actual->role;
      if (role == Role::parameter || (role == Role::output && pair.entry->kind != "forward")) {
        largest_norm[static_cast<int>(role)] = std::max(largest_norm[static_cast<int>(role)], row.metrics.norm);
      }
    }
    const bool takes_floats = std::ranges::any_of(
        pair.rows, [](const TensorPair& row) { return row.actual->role == Role::input && row.actual->is_float(); });
    for (TensorPair& row : pair.rows) {
      const double norm = std::max(row.metrics.norm, largest_norm[static_cast<int>(row.actual->role)] / 10);
      row.error = row.metrics.distance == 0 ? 0 : row.metrics.distance / (norm > 0 ? norm : row.metrics.distance);
    }
    // Updated parameters are judged first, because an error in them explains an equal error in the outputs.
    for (const bool of_updates : {true, false}) {
      const double jump = of_updates ? std::max(limits.floor, update_limit_)
                                     : std::max(10 * level_, std::clamp(100 * level_, limits.floor, limits.ceiling));
      const bool may_flip = level_ > 0 && takes_floats;
      for (TensorPair& row : pair.rows) {
        if (of_updates == (follows_update_ && row.actual->role == Role::parameter)) {
          judge(*pair.entry, row, jump, may_flip);
        }
      }
    }
  }

  void judge(const Entry& entry, TensorPair& row, double jump, bool may_flip) {
    const bool is_float = row.actual->is_float();
    const double same = row.metrics.within_thousandth;
    // Rounding may flip a discrete result, such as an argmax.
    const bool is_far = !is_float && may_flip ? (std::isnan(same) ? row.error > std::sqrt(jump) : same < 1 - jump)
                                              : row.error > (is_float ? jump : 0);
    row.is_bad = is_far || !row.fault.empty();
    // The level stops rising after a fault, because a higher level would hide how far the fault spreads.
    has_fault_ |= row.is_bad;
    if (has_fault_ || !is_float) return;
    level_ = std::max(level_, row.error);
    if (row.error > limits.drift && !drifted && update_limit_ == 0) drifted = tensor_name(entry, row);
  }

  /// Reports each weight that has a gradient in only one run, although both runs called its module and have gradients.
  void find_missing_gradients(const Dump& own, const Dump& other, const char* fault) {
    if (!has_gradients(other)) return;
    std::set<std::string> known;
    for (const Entry& entry : other.entries) {
      known.insert(entry.key());
      for (const Slot& slot : entry.slots) {
        if (entry.kind == "parameters_grad") known.insert(entry.key() + slot.name);
      }
    }
    for (const Entry& entry : own.entries) {
      if (entry.kind != "parameters_grad" ||
          !known.contains(entry.path() + (entry.path().empty() ? "forward.0" : ".forward.0"))) {
        continue;
      }
      for (const Slot& slot : entry.slots) {
        if (slot.role == Role::output && !known.contains(entry.key() + slot.name)) {
          pairs_.push_back({&entry, {{&slot, &slot, {}, 0, fault, true}}});
        }
      }
    }
  }

  static std::string own_cause(const EntryPair& pair) {
    if (const TensorPair* parameter = pair.first_bad(Role::parameter)) {
      return fmt::format("its {} {}", parameter->actual->name, fault_of(*parameter));
    }
    for (const TensorPair& row : pair.rows) {
      if (row.actual->value != row.expected->value) {
        return fmt::format("its {} is {}, not {}", row.actual->name, row.actual->value, row.expected->value);
      }
    }
    if (pair.rows[0].actual == pair.rows[0].expected) {
      return "check which weights are frozen and which tensors are detached";
    }
    if (pair.rows[0].actual->role != Role::input) return "everything before it agrees";
    return pair.entry->kind == "forward" ? "its inputs agree" : "its incoming gradient agrees";
  }

  /// Finds the cause of a bad input that follows no bad output: the innermost enclosing module whose inputs were good.
  std::pair<std::string, std::string> blame_caller(std::vector<EntryPair>::const_iterator pair) const {
    const Entry& first = *pair->entry;
    const auto encloses = [](const Entry& outer, const Entry& inner) {
      return outer.has_path && (outer.kind == "forward") == (inner.kind == "forward") &&
             outer.kind != "parameters_grad" &&
             (!inner.has_path || (outer.path().empty() && !inner.path().empty()) ||
              inner.path().starts_with(outer.path() + "."));
    };
    for (const Entry* inner = &first; ++pair != pairs_.end();) {
      if (!encloses(*pair->entry, *inner)) continue;
      inner = pair->entry;
      if (pair->first_bad(Role::input) == nullptr) {
        return {name_of(*inner), fmt::format("its own code computed that tensor and passed it to {}", name_of(first))};
      }
    }
    return {"", "it already differs when it arrives from outside: the data, the loss or code that is not in the dump"};
  }

  Report describe(const Entry& entry, const TensorPair& row) const {
    const Metrics& m = row.metrics;
    const bool is_measured = row.fault.empty() || row.error != 0;
    const auto both = [](const std::string& expected, const std::string& actual) {
      return expected == actual ? actual : fmt::format("{} -> {}", expected, actual);
    };
    return {{"name", tensor_name(entry, row)},
            {"step", place_.step},
            {"rank", place_.rank},
            {"status", row.is_bad ? "bad" : (row.error > limits.drift && row.actual->is_float() ? "drift" : "good")},
            {"error", is_measured ? row.error : NAN},
            {"cosine", m.cosine},
            {"max_absolute_error", m.max_absolute},
            {"max_relative_error", m.max_relative},
            {"within_0.1_percent", m.within_thousandth},
            {"within_0.5_percent", m.within_five_thousandths},
            {"distance", is_measured ? m.distance : NAN},
            {"nans", m.nans},
            {"infinities", m.infinities},
            {"shape", both(fmt::format("{}", row.expected->dims), fmt::format("{}", row.actual->dims))},
            {"dtype", both(row.expected->dtype, row.actual->dtype)}};
  }

  Dump expected_, actual_;
  DumpLocation place_;
  double& level_;
  bool follows_update_;
  /// This is the error allowed in updated parameters. Adam takes a full step even on a gradient that is only rounding
  /// noise, so weights diverge faster than outputs.
  double update_limit_;
  bool is_in_one_type_ = true;
  bool has_fault_ = false;
  std::vector<EntryPair> pairs_;
  std::unordered_map<std::string, Metrics> measured_;
};

std::vector<std::pair<DumpLocation, DumpLocation>> pair_up(const Path& expected, const Path& actual,
                                                           std::vector<std::string>& warnings) {
  const std::vector<DumpLocation> wanted = find_dumps(expected);
  const std::vector<DumpLocation> given = find_dumps(actual);
  if (wanted.size() == 1 && given.size() == 1) return {{wanted[0], given[0]}};
  std::vector<std::pair<DumpLocation, DumpLocation>> pairs;
  for (const DumpLocation& place : given) {
    const auto match = std::ranges::find_if(
        wanted, [&](const DumpLocation& other) { return other.step == place.step && other.rank == place.rank; });
    if (match != wanted.end()) pairs.emplace_back(*match, place);
  }
  if (pairs.empty()) {
    fail("{} and {} have no step and rank in common; name one folder of each", expected.string(), actual.string());
  }
  if (2 * pairs.size() < wanted.size() + given.size()) {
    warnings.push_back(
        fmt::format("the runs have {} and {} dumps (one for each step and rank), but only {} are in both",
                    wanted.size(), given.size(), pairs.size()));
  }
  return pairs;
}

}  // namespace

Diff diff(const Path& expected, const Path& actual, std::optional<double> tolerance, const Reporter& reporter) {
  std::vector<std::string> warnings;
  const std::vector<std::pair<DumpLocation, DumpLocation>> places = pair_up(expected, actual, warnings);
  Report report = {{"version", kResultsVersion}, {"verdict", "agree"}};
  for (const char* key :
       {"first_divergence", "operator", "fault", "cause", "step", "rank", "drift_from", "precision"}) {
    report[key] = nullptr;
  }
  Diff result;
  double largest_error = -1;
  std::optional<Index> first_drifting;
  const auto add_row = [&](const Report& row) {
    const Index place = result.tensors.size();
    const double error = std::fmax(0, row["error"].get<double>());
    if (error > largest_error) std::tie(largest_error, result.worst) = std::pair(error, place);
    if (!first_drifting && row["status"] == "drift") first_drifting = place;
    result.tensors.add(row);
    return place;
  };
  Report first;
  std::vector<std::string> only_expected, only_actual;
  std::map<Index, RankHistory> histories;
  bool has_whole_tensors = false;
  ThreadPool pool(std::min(available_cores(), 8));
  double done = 0;
  for (const auto& [wanted, given] : places) {
    StepComparison comparison(wanted, given, tolerance, histories[given.rank]);
    comparison.run(pool, add_row, [&](double share) {
      reporter.progress("Comparing", (done + share) / static_cast<double>(places.size()));
    });
    ++done;
    // Within a step, a fault spreads from one rank to the others, so the earliest divergence is the cause.
    const Report own = comparison.divergence();
    if (!own.is_null() && (first.is_null() || (own["step"] == first["step"] && own["position"] < first["position"]))) {
      first = own;
    }
    if (comparison.drifted && report["drift_from"].is_null()) report["drift_from"] = *comparison.drifted;
    report["precision"] = comparison.limits.precision;
    has_whole_tensors |= comparison.has_whole_tensors;
    std::ranges::move(comparison.only_expected, std::back_inserter(only_expected));
    std::ranges::move(comparison.only_actual, std::back_inserter(only_actual));
  }
  reporter.progress("Comparing", 1);
  if (result.tensors.size() == 0) fail("{} and {} have no tensor names in common", expected.string(), actual.string());

  if (!report["drift_from"].is_null()) report["verdict"] = "drift";
  result.focus = report["verdict"] == "drift" ? first_drifting.value_or(result.worst) : result.worst;
  if (!first.is_null()) {
    result.focus = first["row"];
    first.erase("row");
    first.erase("position");
    if (first["operator"].get_ref<std::string&>().empty()) first["operator"] = nullptr;
    report.update(first);
    report.update({{"verdict", "diverge"}, {"drift_from", nullptr}});
  }
  for (const auto& [names, side] : {std::pair(&only_expected, &expected), {&only_actual, &actual}}) {
    if (!names->empty()) {
      warnings.push_back(fmt::format("{}: {} calls are only in this dump, starting with {}", side->string(),
                                     names->size(), printable(names->front())));
    }
  }
  for (const std::string& warning : warnings) reporter.warn(warning);
  report.update({{"whole_tensors", has_whole_tensors}, {"warnings", warnings}});
  result.summary = std::move(report);
  return result;
}

}  // namespace sinew::dump
