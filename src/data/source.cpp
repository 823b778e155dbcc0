#include "data/source.h"

#include <set>

#include "base/file.h"
#include "base/shortage.h"
#include "base/text.h"
#include "formats/hub/repository.h"

namespace sinew::data {
namespace {

/// Returns the folder in which `lerobot-record` saves the dataset of this id.
Path recorded_folder(const std::string& id) {
  const Path home = environment("HF_LEROBOT_HOME");
  return (home.empty() ? hub::home() / "lerobot" : home) / id;
}

/// Downloads the metadata, and returns the dataset's folder in the cache.
Path fetch_metadata(hub::Repository& repository) {
  const std::optional<Path> info = repository.fetch("meta/info.json");
  if (!info && repository.offline()) fail("it is {}", repository.not_cached());
  if (!info) fail("the hub's dataset of that name has no meta/info.json");
  for (const char* name : {"episodes.jsonl", "tasks.jsonl", "tasks.parquet", "modality.json", "stats.json"}) {
    repository.fetch(std::string("meta/") + name);
  }
  // Nothing lists the files of episodes, but LeRobot numbers them without gaps.
  const auto fetch = [&](FileId file) {
    return repository.fetch(fmt::format("meta/episodes/chunk-{:03}/file-{:03}.parquet", file.chunk, file.number));
  };
  for (FileId file; fetch(file); file = {file.chunk + 1, 0}) {
    do {
      ++file.number;
    } while (fetch(file));
  }
  return info->parent_path().parent_path();
}

/// LeRobot downloads the revision that is named after its format, which older datasets lack.
Path fetch_metadata(const std::string& id, std::optional<hub::Repository>& repository, const Reporter& reporter) {
  try {
    if (id.find('@') == std::string::npos) {
      return fetch_metadata(repository.emplace(id + "@v3.0", reporter, hub::Kind::dataset));
    }
  } catch (const Error& error) {
    if (is_shortage(error)) throw;
  }
  return fetch_metadata(repository.emplace(id, reporter, hub::Kind::dataset));
}

/// A file that the hub lacks is left for the dataset's checks to report.
void fetch_episodes(hub::Repository& repository, const Catalog& catalog, const Reporter& reporter) {
  std::set<Path> files;
  for (const Episode& episode : catalog.episodes) {
    files.insert(catalog.table_file(episode.table));
    for (std::size_t i = 0; i < catalog.cameras.size(); ++i) {
      const std::string& camera = catalog.cameras[i];
      if (catalog.find(camera)->is_video()) files.insert(catalog.video_file(camera, episode.clips[i].file));
    }
  }
  // LeRobot's converter can leave the last episode pointing at the table before its own.
  const FileId last = catalog.episodes.back().table;
  if (catalog.version == "v3.0") files.insert(catalog.table_file({last.chunk, last.number + 1}));
  double done = 0;
  for (const Path& file : files) {
    repository.fetch(file.lexically_relative(catalog.root));
    reporter.progress("Downloading the dataset", ++done / static_cast<double>(files.size()));
  }
}

}  // namespace

Catalog open_catalog(const std::string& name, const Choices& choices, const Reporter& reporter) {
  Path folder = name;
  std::optional<hub::Repository> repository;
  if (!is_folder(folder) && hub::is_id(name)) {
    folder = recorded_folder(name);
    try {
      if (!is_file(folder / "meta/info.json")) {
        folder = fetch_metadata(name, repository, reporter);
      }
    } catch (const Error& error) {
      fail_in(name, "there is no such folder, and {}", error.what());
    }
  }
  Catalog catalog(folder);
  keep_chosen_episodes(catalog, choices);
  if (repository) fetch_episodes(*repository, catalog, reporter);
  return catalog;
}

}  // namespace sinew::data
