#include "inspect/dump/dump.h"

#include <fmt/ranges.h>

#include <charconv>
#include <ranges>

#include "base/text.h"
#include "formats/array.h"
#include "inspect/streams/json_stream.h"

namespace sinew::dump {
namespace {

namespace fs = std::filesystem;
using Key = JsonStream::Key;

constexpr int kMaxDumpDepth = 3;

/// Parses a JSON scalar as a number. It accepts Python's NaN and Infinity, and returns NaN for null.
double parse_statistic(std::string_view text) {
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  double number = NAN;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

Index parse_count(std::string_view text) {
  Index count = 0;
  std::from_chars(text.begin(), text.end(), count);
  return count;
}

bool is_entry_kind(std::string_view word) { return is_one_of(word, {"forward", "backward", "parameters_grad"}); }

/// Parses a name such as "layers.0.forward.3", "Module.layers.0.Linear.forward.3" or "Functional.linear.3.forward".
Entry entry_named(std::string_view name, bool is_own) {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(name, '.')) words.emplace_back(word.begin(), word.end());
  Entry entry{.name = std::string(name)};
  const auto kind = std::find_if(words.rbegin(), words.rend(), is_entry_kind);
  const bool is_module = !words.empty() && is_one_of(words[0], {"Module", "Cell"});
  entry.has_path = kind != words.rend() && (is_own || is_module);
  if (kind != words.rend()) entry.kind = *kind;
  if (!entry.has_path) return entry;
  std::span path(words.begin(), kind.base() - 1);
  // msprobe puts the class after the path.
  if (!is_own) path = path.size() < 2 ? path.first(0) : path.subspan(1, path.size() - 2);
  std::string key = fmt::to_string(fmt::join(path, "."));
  entry.path_size = key.size();
  key += fmt::format("{}{}.{}", path.empty() ? "" : ".", entry.kind, kind == words.rbegin() ? "0" : *kind.base());
  if (key != name) entry.other_key = key;
  return entry;
}

class DumpReader {
 public:
  explicit DumpReader(const Path& file) : json_(file), file_(file) {
    bool has_data = false;
    try {
      json_.members([&](Key key) {
        has_data |= key == "data";
        if (key == "data") return json_.members([&](Key name) { read_entry(name); });
        const std::string_view value = json_.scalar();
        if (key == "precision") dump.precision = value;
        if (key != "sinew_dump") return;
        if (parse_count(value) > Dump::kVersion) fail_in(file, "was written by a newer version of Sinew");
        if (has_data) fail_in(file, "has had its keys sorted, which destroys the order of the calls");
        dump.is_own = true;
      });
      json_.expect_end();
    } catch (const JsonStream::Ended&) {
      fail_in(file, "ends early");
    }
    if (!has_data) fail_in(file, "is not a dump: it has no \"data\"");
    dump.tensors = file.parent_path() / (dump.is_own ? "tensors" : "dump_tensor_data");
  }

  Dump dump;

 private:
  void read_entry(std::string_view name) {
    if (json_.peek() != '{') return json_.skip();
    Entry& entry = dump.entries.emplace_back(entry_named(name, dump.is_own));
    json_.members([&](Key key) {
      if (entry.kind == "parameters_grad" && !dump.is_own) return read_gradient(entry, key);
      if (key.starts_with("input")) return read_values(entry, "input", Role::input);
      if (key == "output") return read_values(entry, "output", Role::output);
      key == "parameters" ? read_values(entry, "parameters", Role::parameter) : json_.skip();
    });
    std::ranges::stable_sort(entry.slots, {}, &Slot::role);
    entry.slots.shrink_to_fit();
  }

  /// msprobe wraps each gradient in a list of one item.
  void read_gradient(Entry& entry, std::string_view parameter) {
    const std::string name = fmt::format("output.{}", parameter);
    json_.peek() == '[' ? json_.items([&] { read_values(entry, name, Role::output); })
                        : read_values(entry, name, Role::output);
  }

  /// Reads a tensor, a plain value, or nested lists and maps of them.
  void read_values(Entry& entry, const std::string& name, Role role) {
    if (json_.peek() == '[') {
      Index place = 0;
      return json_.items([&] { read_values(entry, fmt::format("{}.{}", name, place++), role); });
    }
    if (json_.peek() != '{') return json_.skip();
    Slot slot{.name = name, .role = role};
    bool has_shape = false;
    json_.members([&](Key key) {
      const bool is_list = json_.peek() == '[';
      if (is_list && key == "shape") {
        has_shape = true;
        json_.items([&] { slot.dims.push_back(parse_count(json_.scalar())); });
      } else if (is_list && key == "sample") {
        json_.items([&] { slot.sample.push_back(to_float(parse_statistic(json_.scalar()))); });
      } else if (is_list || json_.peek() == '{') {
        read_values(entry, fmt::format("{}.{}", name, key), role);
      } else {
        read_scalar_field(slot, key);
      }
    });
    if (!has_shape && slot.value.empty()) return;
    if (!has_shape) slot.role = Role::setting;
    blaming(file_, [&] { Array::of("|u1", slot.dims); });
    if (!dump.is_own && count_of(slot.dims) != 0) {
      slot.infinities = std::isinf(slot.max) || std::isinf(slot.min) ? 1 : 0;
    }
    if (++slots_ > Dump::kMaxSlots) fail_in(file_, "has more than {} tensors", Dump::kMaxSlots);
    entry.slots.push_back(std::move(slot));
  }

  void read_scalar_field(Slot& slot, Key key) {
    const std::string_view value = json_.scalar();
    for (const auto& [word, member] :
         {std::pair("Max", &Slot::max), {"Min", &Slot::min}, {"Mean", &Slot::mean}, {"Norm", &Slot::norm}}) {
      if (key == word) slot.*member = parse_statistic(value);
    }
    if (key == "Max" && ascii_lower(value) == "nan") slot.nans = 1;
    if (key == "nans") slot.nans = parse_count(value);
    if (key == "infinities") slot.infinities = parse_count(value);
    if (key == "dtype") slot.dtype = ascii_lower(value.substr(value.find('.') + 1));
    if (key == "value") slot.value = value.substr(0, 100);
    // msprobe writes -1 for a tensor that it did not save.
    if (key == "data_name" && value != "-1" && value != "null") slot.file = value;
  }

  JsonStream json_;
  Path file_;
  Index slots_ = 0;
};

void search_for_dumps(const Path& folder, int depth, DumpLocation place, std::vector<DumpLocation>& found) {
  const std::string name = folder.filename();
  if (name.starts_with("step")) place.step = parse_count(name.substr(4));
  if (name.starts_with("rank")) place.rank = parse_count(name.substr(4));
  place.file = folder / "dump.json";
  if (is_file(place.file)) return found.push_back(place);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (depth < kMaxDumpDepth && is_folder(entry)) search_for_dumps(entry, depth + 1, place, found);
  }
}

}  // namespace

std::vector<DumpLocation> find_dumps(const Path& root) {
  if (!is_folder(root)) return {{.file = root}};
  std::vector<DumpLocation> found;
  search_for_dumps(root, 0, {}, found);
  if (found.empty()) fail_in(root, "holds no dump.json within {} levels of subfolders", kMaxDumpDepth);
  std::ranges::sort(found, {}, [](const DumpLocation& place) { return std::tie(place.step, place.rank, place.file); });
  const auto duplicate = std::ranges::adjacent_find(
      found, {}, [](const DumpLocation& place) { return std::pair(place.step, place.rank); });
  if (duplicate != found.end()) {
    fail_in(root, "holds two dumps of the same step and rank, {} and {}; name one of them", duplicate[0].file.string(),
            duplicate[1].file.string());
  }
  return found;
}

Dump read_dump(const Path& file) { return std::move(DumpReader(file).dump); }

}  // namespace sinew::dump
