#include "train/disk_space.h"

#include <sys/stat.h>

#include "base/scratch.h"
#include "train/weights.h"

namespace sinew::train {

double bytes_of_checkpoints(const Job& job, const TensorMap& parameters, Index done) {
  const Settings& settings = job.settings;
  const Index to_save = ceil_div(settings.steps - done, settings.save_every);
  const auto bytes_of = [](const TensorMap& tensors) {
    double bytes = 0;
    for (const auto& [name, tensor] : tensors) bytes += static_cast<double>(tensor.byte_size());
    return bytes;
  };
  double values = 0;
  for (const auto& [name, tensor] : parameters) values += static_cast<double>(tensor.count());
  const double state = values * (settings.ema > 0 ? 16 : 12);
  return state * (to_save > 1 && done == 0 ? 2 : 1) +
         bytes_of(policy_weights(*job.trainable, {}, {}, 0)) *
             static_cast<double>(std::min(to_save, settings.keep.value_or(to_save) + 1));
}

double bytes_for_cache(const Job& job, const TensorMap& parameters) {
  std::error_code error;
  auto free = static_cast<double>(std::filesystem::space(scratch_folder(), error).available);
  struct stat scratch{};
  struct stat output{};
  if (error || stat(scratch_folder().c_str(), &scratch) != 0 || stat(job.settings.output.c_str(), &output) != 0) {
    return 0;
  }
  if (scratch.st_dev == output.st_dev) free = std::max(0.0, free - bytes_of_checkpoints(job, parameters, 0));
  return job.settings.cache_gigabytes ? std::min(free, *job.settings.cache_gigabytes * 1e9) : free / 2;
}

}  // namespace sinew::train
