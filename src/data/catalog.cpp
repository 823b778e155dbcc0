#include "data/catalog.h"

#include <ranges>

#include "base/text.h"
#include "data/readers.h"
#include "formats/hub/repository.h"

namespace sinew::data {
namespace {

constexpr Index kMaxNumber = Index{1} << 24;

/// A table that was found on disk has this chunk, and its index among such tables as its number.
constexpr Index kFoundChunk = -1;

/// Datasets store the names as a list, as lists within lists or under keys such as "motors", or as a map to indices.
void collect_names(const Json& names, std::vector<std::string>& all) {
  if (names.is_string()) all.push_back(names.string());
  for (const Json& item : names.is_list() ? names.items() : std::vector<Json>()) collect_names(item, all);
  if (!names.is_object()) return;
  auto members = names.members();
  const bool has_indices = std::ranges::all_of(members | std::views::values, &Json::is_integer);
  if (has_indices) std::ranges::stable_sort(members, {}, [](const auto& member) { return member.second.number(); });
  for (const auto& [key, value] : members) has_indices ? all.push_back(key) : collect_names(value, all);
}

std::vector<std::string> names_of_values(const Json& feature, Index count) {
  std::vector<std::string> all;
  if (const auto names = feature.find("names")) collect_names(*names, all);
  return std::ssize(all) == count ? all : std::vector<std::string>();
}

/// LeRobot has marked depth maps in these three ways.
bool is_depth_map(const Json& feature) {
  const auto is_on = [&](const char* group, const char* key) {
    const auto info = feature.find(group);
    const auto mark = info && info->is_object() ? info->find(key) : std::nullopt;
    return mark && !mark->is_off();
  };
  return is_on("info", "is_depth_map") || is_on("info", "video.is_depth_map") ||
         is_on("video_info", "video.is_depth_map");
}

std::vector<Path> tables_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, error)) {
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (entry.path().extension() == ".parquet" && !is_hidden) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void for_each_line(const Path& file, const std::function<void(const Json&)>& visit) {
  constexpr std::size_t kLongest = 4 * kMiB;
  const MappedFile mapped(file);
  Index number = 0;
  for (const auto range : std::views::split(mapped.bytes(), '\n')) {
    const std::string_view line(range.begin(), range.end());
    const Path place = fmt::format("{}, line {}", file.string(), ++number);
    if (line.size() > kLongest) fail_in(place, "is past the limit of {} MiB", kLongest / kMiB);
    if (line.find_first_not_of(" \t\r") != std::string_view::npos) visit(Json::parse(line, place));
  }
}

/// Fills in a Python format string, in the two forms that LeRobot uses: {name} and {name:03d}.
std::string filled(std::string_view pattern, const std::map<std::string_view, std::string>& values) {
  std::string path;
  for (std::size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    const std::size_t close = pattern.find('}', open);
    const std::string_view field = pattern.substr(open + 1, close - open - 1);
    const std::string_view name = field.substr(0, field.find(':'));
    const std::string_view form = field.substr(name.size());
    const bool is_padded =
        form.size() == 4 && form.starts_with(":0") && form[2] >= '1' && form[2] <= '9' && form[3] == 'd';
    if (close == std::string_view::npos || !values.contains(name) || !(is_padded || is_one_of(form, {"", ":d"}))) {
      fail("a path has the unknown field {:?}", field);
    }
    path += fmt::format("{}{:0>{}}", pattern.substr(0, open), values.at(name), is_padded ? form[2] - '0' : 1);
    pattern.remove_prefix(close + 1);
  }
  return path.append(pattern);
}

}  // namespace

Catalog::Catalog(Path folder) : root(std::move(folder)) {
  if (!is_folder(root)) fail_in(root, "there is no such folder, and it is not a hub id such as lerobot/pusht");
  if (!is_file(info_file())) fail_in(root, "is not a LeRobot dataset of v2.0 or later: it has no meta/info.json");
  const Json info = Json::read(info_file());
  if (const std::string storage = info.string_or("storage_format", "lerobot"); storage != "lerobot") {
    info["storage_format"].refuse(fmt::format("is {:?}, but Sinew reads only Parquet and MP4 files{}", storage,
                                              storage == "lance" ? ", and not Lance storage" : ""));
  }
  // Isaac-GR00T's loader needs neither the version nor the rate.
  is_isaac_groots = is_file(modality_file()) && info.string_or("codebase_version", "") != "v3.0";
  version = is_isaac_groots ? info.string_or("codebase_version", "v2.0") : info["codebase_version"].string();
  if (!is_isaac_groots && !is_one_of(version, {"v2.0", "v2.1", "v3.0"})) {
    info["codebase_version"].refuse(fmt::format("is {:?}, but Sinew reads v2.0, v2.1 and v3.0", version));
  }
  fps = is_isaac_groots ? info.number_or("fps", 30) : info["fps"].number();
  if (fps < 0.01 || fps > 10'000) info["fps"].refuse("must be from 0.01 to 10000");
  read_features(info["features"]);
  data_path_ = info["data_path"].string();
  if (std::ranges::any_of(features, &Feature::is_video)) video_path_ = info["video_path"].string();
  if (const auto total = info.find("total_frames")) stated_frames = total->integer(0, Index{1} << 53);
  // Check the path patterns now, so that a bad one is reported once and not for each episode.
  std::ignore = table_file({});
  for (const std::string& camera : cameras) {
    if (find(camera)->is_video()) std::ignore = video_file(camera, {});
  }

  load_module();
  if (version == "v3.0") {
    for (const Path& file : tables_in(root / "meta/episodes")) read_v3_episodes(file);
    read_v3_tasks();
  } else {
    read_v2(info);
  }
  const Path listing = root / (version == "v3.0" ? "meta/episodes" : "meta/episodes.jsonl");
  if (episodes.empty()) fail_in(listing, "lists no episode");
  std::ranges::sort(episodes, {}, &Episode::number);
  if (const auto twin = std::ranges::adjacent_find(episodes, {}, &Episode::number); twin != episodes.end()) {
    fail_in(listing, "lists episode {} twice", twin->number);
  }
}

const Feature* Catalog::find(std::string_view name) const {
  const auto found = std::ranges::find(features, name, &Feature::name);
  return found == features.end() ? nullptr : &*found;
}

void Catalog::read_features(const Json& listed) {
  constexpr std::size_t kMaxFeatures = 1024;
  if (listed.members().size() > kMaxFeatures) listed.refuse(fmt::format("is past the limit of {}", kMaxFeatures));
  for (const auto& [name, entry] : listed.members()) {
    Feature feature{name, entry["dtype"].string()};
    Index count = 1;
    for (const Json& size : entry["shape"].items()) {
      count *= feature.shape.emplace_back(size.integer(0, (Index{1} << 32) / std::max<Index>(count, 1)));
    }
    if (feature.is_picture()) {
      feature.is_depth = is_depth_map(entry);
      cameras.push_back(name);
    } else if (name.starts_with("observation.images.") && feature.type.find_first_of("123456789") == name.npos) {
      // The type is neither an image nor numeric (such as uint16), so this camera would be silently left out.
      entry["dtype"].refuse(fmt::format(R"(must be "video" or "image", but is {:?})", feature.type));
    } else {
      feature.labels = names_of_values(entry, count);
    }
    features.push_back(std::move(feature));
  }
}

void Catalog::read_v2(const Json& info) {
  const Index chunk_size = info.integer_or("chunks_size", 1000, 1, Index{1} << 53);
  for_each_line(root / "meta/episodes.jsonl", [&](const Json& line) {
    const Index number = line["episode_index"].integer(0, kMaxEpisodes - 1);
    const FileId file{number / chunk_size, number};
    for (const std::string key : {"task", "sub_task"}) {
      if (episodes.empty() && line.find(key + "s")) episode_task_keys.push_back(key);
    }
    episodes.push_back({number, line["length"].integer(0, kMaxEpisodeLength), file, {cameras.size(), {file}}});
  });
  for_each_line(root / "meta/tasks.jsonl", [&](const Json& line) {
    const Index number = line["task_index"].integer(0, kMaxNumber);
    const std::string text = line["task"].string();
    blaming(line.file(), [&] { add_task(number, text); });
  });
}

void Catalog::read_episode_tasks(std::string_view key, Index lead) {
  tasks.clear();
  std::map<std::string, Index> numbers;
  const auto number_of = [&](const std::string& text) {
    const auto [entry, is_new] = numbers.try_emplace(text, std::ssize(numbers));
    if (is_new) add_task(entry->second, text);
    return entry->second;
  };
  for_each_line(root / "meta/episodes.jsonl", [&](const Json& line) {
    const Index number = line["episode_index"].integer(0, kMaxEpisodes - 1);
    const auto episode = std::ranges::lower_bound(episodes, number, {}, &Episode::number);
    if (episode == episodes.end() || episode->number != number) return;
    // Where several texts apply, Isaac-GR00T draws one at random, and Sinew takes the first.
    std::string whole;
    if (key == "task") {
      const std::vector<std::string> texts = line["tasks"].strings();
      if (texts.empty()) line["tasks"].refuse("is empty");
      whole = texts[0];
    }
    for (const Json& part : key == "task" ? std::vector<Json>() : line["sub_tasks"].items()) {
      episode->tasks.push_back({part["start"].integer(0, kMaxEpisodeLength) - lead,
                                part["end"].integer(0, kMaxEpisodeLength), number_of(part["text"].string())});
    }
    episode->tasks.push_back({0, kMaxEpisodeLength, number_of(whole)});
  });
}

void Catalog::read_v3_episodes(const Path& file) {
  std::vector<std::string> columns = {"episode_index", "length", "data/chunk_index", "data/file_index"};
  for (const std::string& camera : cameras) {
    if (!find(camera)->is_video()) continue;
    for (const char* key : {"chunk_index", "file_index", "from_timestamp", "to_timestamp"}) {
      columns.push_back(fmt::format("videos/{}/{}", camera, key));
    }
  }
  Table(file).read(columns, [&](const Rows& rows) {
    for (Index row = 0; row < rows.count(); ++row) {
      const auto file_at = [&](Index at) { return FileId{rows.integer(at, row), rows.integer(at + 1, row)}; };
      Episode episode{rows.integer(0, row), rows.integer(1, row), file_at(2)};
      if (std::max(episode.number, std::ssize(episodes)) >= kMaxEpisodes || episode.length > kMaxEpisodeLength) {
        fail("episode {} is past the limit of {} episodes of {} frames", episode.number, kMaxEpisodes,
             kMaxEpisodeLength);
      }
      Index at = 4;
      for (const std::string& camera : cameras) {
        Clip& clip = episode.clips.emplace_back();
        if (!find(camera)->is_video()) continue;
        clip = {file_at(at), rows.number(at + 2, row), rows.number(at + 3, row)};
        at += 4;
      }
      episodes.push_back(std::move(episode));
    }
    return true;
  });
}

void Catalog::read_v3_tasks() {
  Table table(root / "meta/tasks.parquet");
  // The text is stored as the pandas index, which may be unnamed.
  table.read({"task_index", table.has("__index_level_0__") && !table.has("task") ? "__index_level_0__" : "task"},
             [&](const Rows& rows) {
               for (Index row = 0; row < rows.count(); ++row) {
                 const std::optional<std::string_view> text = rows.bytes(1, row);
                 if (!text) fail("task {} has no text", rows.integer(0, row));
                 add_task(rows.integer(0, row), *text);
               }
               return true;
             });
}

void Catalog::add_task(Index number, std::string_view text) {
  if (number > kMaxNumber) fail("task {} is past the limit of {}", number, kMaxNumber);
  if (!is_utf8(text)) fail("task {} is not valid UTF-8", number);
  if (tasks.try_emplace(number, text).first->second != text) fail("task {} has two texts", number);
}

Path Catalog::table_file(FileId file) const {
  return file.chunk == kFoundChunk ? found_tables_[file.number] : file_of(data_path_, "", file);
}

std::vector<FileId> Catalog::find_all_tables() {
  found_tables_ = tables_in(root / "data");
  std::vector<FileId> files;
  for (Index i = 0; i < std::ssize(found_tables_); ++i) files.push_back({kFoundChunk, i});
  return files;
}

Path Catalog::file_of(const std::string& pattern, const std::string& camera, FileId file) const {
  const bool is_v3 = version == "v3.0";
  return root / blaming(info_file(), [&] {
           std::string path = filled(pattern, {{"video_key", camera},
                                               {is_v3 ? "chunk_index" : "episode_chunk", std::to_string(file.chunk)},
                                               {is_v3 ? "file_index" : "episode_index", std::to_string(file.number)}});
           if (!hub::is_inner_path(path)) fail("names the file {:?}, which lies outside the dataset", path);
           return path;
         });
}

}  // namespace sinew::data
