#include "backends/torch/timings_file.h"

#include <nlohmann/json.hpp>

#include "backends/torch/executable.h"
#include "base/installation.h"
#include "formats/json.h"

namespace sinew::aten {
namespace {

constexpr Index kTimingsVersion = 1;

/// Each version of the kernels has a file of its own, since its times differ.
Path timings_file() { return user_cache_folder() / "sinew" / fmt::format("kernels-{:.12}.json", module_digest()); }

}  // namespace

std::vector<KernelTiming> read_timings(const Reporter& reporter) {
  if (!is_file(timings_file())) return {};
  try {
    const Json file = Json::read(timings_file(), 16 * kMiB);
    file["version"].integer(kTimingsVersion, kTimingsVersion);
    std::vector<KernelTiming> timings;
    for (const Json& item : file["timings"].items()) {
      const KernelTiming& timing =
          timings.emplace_back(item["device"].string(), item["operation"].string(), item["shapes"].string(),
                               item["kernels"].strings(), item["microseconds"].numbers());
      if (timing.kernels.empty() || timing.kernels.size() != timing.microseconds.size()) {
        item.refuse("must have one time for each kernel");
      }
    }
    return timings;
  } catch (const Error& error) {
    reporter.warn(fmt::format("{}, so the kernels are timed again", error.what()));
    return {};
  }
}

void add_timings(const std::vector<KernelTiming>& timings, const Reporter& reporter) {
  // Read the file again, because another process may have added to it.
  std::map<std::array<std::string, 3>, KernelTiming> all;
  for (const std::vector<KernelTiming>& list : {read_timings({}), timings}) {
    for (const KernelTiming& timing : list) all[{timing.device, timing.operation, timing.shapes}] = timing;
  }
  nlohmann::ordered_json file = {{"version", kTimingsVersion}, {"timings", nlohmann::ordered_json::array()}};
  for (const auto& [key, t] : all) {
    file["timings"].push_back({{"device", t.device},
                               {"operation", t.operation},
                               {"shapes", t.shapes},
                               {"kernels", t.kernels},
                               {"microseconds", t.microseconds}});
  }
  try {
    make_folder(timings_file().parent_path());
    write_file(timings_file(), file.dump(1));
  } catch (const Error& error) {
    reporter.warn(fmt::format(
        "{}, so each start times the kernels again; set XDG_CACHE_HOME to a folder that can be written", error.what()));
  }
}

}  // namespace sinew::aten
