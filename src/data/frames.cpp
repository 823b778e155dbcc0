#include "data/frames.h"

#include <ranges>

#include "base/digest.h"
#include "base/scratch.h"
#include "base/shortage.h"
#include "data/table_scan.h"

namespace sinew::data {
namespace {

/// Isaac-GR00T's loader takes an episode to be as long as its table, if that is shorter than meta/ says.
void shorten_to_tables(Catalog& catalog, Findings& findings) {
  for (Episode& episode : catalog.episodes) {
    const Path file = catalog.table_file(episode.table);
    try {
      const Index rows = Table(file).group_starts().back();
      if (rows >= episode.length) continue;
      findings.add({Finding::warning, "frames", episode.number,
                    fmt::format("{}: episode {} has only {} rows, where meta/ says {}", file.string(), episode.number,
                                rows, episode.length)});
      episode.length = rows;
    } catch (const Error& error) {
      if (is_shortage(error)) throw;  // The scan of the table reports any other error.
    }
  }
}

/// LeRobot joins all tables, so it never notices an episode that names the wrong one.
void search_other_tables(const TableScan::Context& context, std::map<Index, std::string>& lost) {
  Catalog& catalog = context.catalog;
  for (const FileId table : catalog.find_all_tables()) {
    const auto places = std::views::keys(lost);
    const std::vector<Index> wanted(places.begin(), places.end());
    if (wanted.empty()) return;
    const std::map<Index, std::string> absent = TableScan(context, table).read(wanted);
    for (const Index place : wanted) {
      if (absent.contains(place)) continue;
      lost.erase(place);
      const Index number = catalog.episodes[place].number;
      context.findings.add({Finding::warning, "file", number,
                            fmt::format("{}: holds episode {}, but meta/episodes names another table for it",
                                        catalog.table_file(table).string(), number)});
    }
  }
}

void report_lost(const Catalog& catalog, const Episode& episode, const std::string& unreadable, Findings& findings) {
  if (!unreadable.empty()) return findings.add({Finding::error, "file", episode.number, unreadable});
  findings.add({Finding::error, "frames", episode.number,
                fmt::format("{}: episode {} has missing frames: 0 rows, where meta/ says {}",
                            catalog.table_file(episode.table).string(), episode.number, episode.length)});
}

template <class Value>
std::vector<Value> read_values(const File& file, Index first, Index count) {
  std::vector<Value> values(count);
  file.read_at(first * Index{sizeof(Value)}, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace

Frames::Frames(Catalog& catalog, const Selection& selection, Findings& findings, const Reporter& reporter)
    : state_dim(width_of(selection.state)),
      action_dim(width_of(selection.action)),
      starts_{0},
      records_(make_scratch_file()),
      times_(make_scratch_file()) {
  if (!selection.episode_task_key.empty()) catalog.read_episode_tasks(selection.episode_task_key, selection.task_lead);
  if (catalog.is_isaac_groots) shorten_to_tables(catalog, findings);
  std::map<FileId, std::vector<Index>> by_table;
  for (const Episode& episode : catalog.episodes) {
    by_table[episode.table].push_back(std::ssize(starts_) - 1);
    starts_.push_back(starts_.back() + episode.length);
  }
  if (count() == 0) fail_in(catalog.root, "has no frames");
  if (catalog.stated_frames.value_or(count()) != count()) {
    findings.add({Finding::warning, "frames", std::nullopt,
                  fmt::format("{}: \"total_frames\" is {}, but the episodes have {}", catalog.info_file().string(),
                              catalog.stated_frames.value_or(0), count())});
  }
  const TableScan::Context context{catalog, selection, *this, *records_, *times_, findings};
  std::map<Index, std::string> lost;
  double done = 0;
  for (const auto& [table, episodes] : by_table) {
    lost.merge(TableScan(context, table).read(episodes));
    reporter.progress("Reading the frames", ++done / static_cast<double>(by_table.size()));
  }
  if (!lost.empty() && catalog.version == "v3.0") search_other_tables(context, lost);
  for (const auto& [place, unreadable] : lost) report_lost(catalog, catalog.episodes[place], unreadable, findings);
}

std::vector<float> Frames::records(Index first, Index count) const {
  return read_values<float>(*records_, first * record_size(), count * record_size());
}

std::vector<double> Frames::times(Index first, Index count) const { return read_values<double>(*times_, first, count); }

std::string Frames::digest() const {
  constexpr Index kAtOnce = 4096;
  std::string digest;
  for (Index first = 0; first < count(); first += kAtOnce) {
    const std::vector<float> some = records(first, std::min(kAtOnce, count() - first));
    const std::span bytes = std::as_bytes(std::span(some));
    digest += digest_of(as_chars(bytes.data(), bytes.size()));
    digest = digest_of(digest);
  }
  return digest;
}

}  // namespace sinew::data
