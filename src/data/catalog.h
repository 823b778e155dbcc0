// The metadata in the meta/ folder of a LeRobot dataset, in versions 2.0, 2.1 and 3.0.
#pragma once

#include <map>

#include "base/tensor.h"
#include "formats/json.h"

namespace sinew::data {

struct Feature {
  std::string name;
  std::string type;
  Dims shape;
  std::vector<std::string> labels;  ///< The name of each value of a vector, if the dataset gives names.
  bool is_depth = false;

  bool is_video() const { return type == "video"; }
  bool is_picture() const { return is_video() || type == "image"; }
};

/// One of a series of numbered files. In v2 its number is the episode's.
struct FileId {
  Index chunk = 0;
  Index number = 0;

  auto operator<=>(const FileId&) const = default;
};

/// An episode's part of a video. Only v3.0 says where it ends.
struct Clip {
  FileId file;
  double from = 0;
  std::optional<double> to;
  // `check_clips` sets the members below.
  Index first_frame = 0;
  bool is_by_time = false;  ///< Each row takes the frame at its timestamp, and not the one at its position.
};

/// The frames of an episode, up to `end`, that have this task.
struct TaskSpan {
  Index start = 0;
  Index end = 0;
  Index task = 0;
};

struct Episode {
  Index number = 0;
  Index length = 0;
  FileId table;
  std::vector<Clip> clips;      ///< There is one clip for each of the catalog's cameras.
  Index first_row = 0;          ///< The episode's first row in its table, which Frames sets.
  bool has_gaps = false;        ///< Frames sets this if the rows' `frame_index` skips numbers.
  std::vector<TaskSpan> tasks;  ///< Only `read_episode_tasks` fills this in.
};

class Catalog {
 public:
  static constexpr Index kMaxEpisodes = 10'000'000;
  static constexpr Index kMaxEpisodeLength = 10'000'000;

  explicit Catalog(Path folder);

  Path info_file() const { return root / "meta/info.json"; }
  const Feature* find(std::string_view name) const;
  Path modality_file() const { return root / "meta/modality.json"; }
  Path table_file(FileId file) const;
  Path video_file(const std::string& camera, FileId file) const { return file_of(video_path_, camera, file); }
  /// Returns every table in data/, which is where LeRobot looks for an episode's rows.
  std::vector<FileId> find_all_tables();
  /// Takes the tasks from episodes.jsonl, as Isaac-GR00T does for the language keys "task" and "sub_task". A sub-task
  /// starts `lead` frames early.
  void read_episode_tasks(std::string_view key, Index lead);

  Path root;
  std::string version;
  double fps = 0;
  /// The dataset is in Isaac-GR00T's format, whose loader takes all rows of an episode's table by their position.
  bool is_isaac_groots = false;
  std::vector<Feature> features;
  std::vector<std::string> cameras;
  std::vector<Episode> episodes;  ///< The episodes are sorted by number.
  std::map<Index, std::string> tasks;
  std::optional<Index> stated_frames;
  std::vector<std::string> episode_task_keys;  ///< `read_episode_tasks` can take these keys.

 private:
  void read_features(const Json& listed);
  void read_v2(const Json& info);
  void read_v3_episodes(const Path& file);
  void read_v3_tasks();
  void add_task(Index number, std::string_view text);
  Path file_of(const std::string& pattern, const std::string& camera, FileId file) const;

  std::string data_path_;
  std::string video_path_;
  std::vector<Path> found_tables_;
};

}  // namespace sinew::data
