// Reads the profiles in a folder tree in parallel.
#include "base/cores.h"
#include "base/thread_pool.h"
#include "inspect/profile/analysis.h"

namespace sinew::profile {
namespace {

/// Reading one profile may take 250 MB of memory.
constexpr int kMaxParallelReads = 3;
/// A page's timelines hold at most this many events in total, which is about 100 MB.
constexpr Index kMaxTimelineEvents = 16'000'000;

/// Derives the role from the parent folders with their numbers removed, because veRL lays out steps and roles as
/// folders.
std::string role_of(const Source& source) {
  std::string role;
  for (const Path& part : Path(source.name).parent_path()) {
    if (part.string().starts_with("PROF_")) break;
    role += fold_numbers(part.string()) + "/";
  }
  return role;
}

std::vector<Analysis> analyse_source(const Source& source, Index detail, const Stream::OnRead& on_read) {
  Recording recording = read_recording(source, /*keeps_stacks=*/detail != 0, on_read);
  std::vector<Analysis> analyses = blaming(source.place, [&] { return analyse(recording, detail); });
  for (Analysis& analysis : analyses) {
    analysis.name = analysis.name.empty() ? source.name : fmt::format("{}: {}", source.name, analysis.name);
    if (analysis.role.empty()) analysis.role = role_of(source);
    for (std::string& warning : analysis.warnings) warning = fmt::format("{}: {}", source.place.string(), warning);
  }
  analyses[0].warnings.insert(analyses[0].warnings.begin(), recording.warnings.begin(), recording.warnings.end());
  return analyses;
}

}  // namespace

std::vector<std::vector<Analysis>> analyse_profiles(const std::vector<Path>& roots, bool with_timelines,
                                                    const Reporter& reporter) {
  struct Task {
    std::size_t root;
    Source source;
    std::vector<Analysis> analyses;
    std::exception_ptr error;
  };
  std::vector<Task> tasks;
  double bytes = 1;
  for (std::size_t root = 0; root < roots.size(); ++root) {
    for (Source& source : find_sources(roots[root])) {
      bytes += static_cast<double>(tasks.emplace_back(Task{root, std::move(source)}).source.bytes());
    }
  }
  const Index with_detail = with_timelines ? std::ranges::count(tasks, 0, &Task::root) : 0;

  std::mutex mutex;
  double done = 0;
  std::atomic<bool> has_failed = false;
  const auto on_read = [&](Index count) {
    const std::scoped_lock lock(mutex);
    done += static_cast<double>(count);
    reporter.progress("Reading", std::min(done / bytes, 0.99));
  };
  ThreadPool pool(std::min({kMaxParallelReads, available_cores(), static_cast<int>(tasks.size())}));
  pool.run(std::ssize(tasks), [&](Index index, int /*thread*/) {
    Task& task = tasks[index];
    try {
      if (!has_failed) {
        task.analyses =
            analyse_source(task.source, index < with_detail ? kMaxTimelineEvents / with_detail : 0, on_read);
      }
    } catch (...) {
      task.error = std::current_exception();
      has_failed = true;
    }
  });
  reporter.progress("Reading", 1);

  std::vector<std::vector<Analysis>> lists(roots.size());
  for (Task& task : tasks) {
    if (task.error) std::rethrow_exception(task.error);
    for (Analysis& analysis : task.analyses) {
      for (const std::string& warning : analysis.warnings) reporter.warn(warning);
      lists[task.root].push_back(std::move(analysis));
    }
  }
  for (std::vector<Analysis>& list : lists) {
    std::ranges::stable_sort(list, {}, [](const Analysis& a) { return std::tuple(a.role, a.first_step(), a.rank); });
  }
  return lists;
}

}  // namespace sinew::profile
